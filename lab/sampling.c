#include "lab/sampling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Long enough to hide the clock and the wake-up of threads, short enough to miss most noise. */
#define SAMPLE_SECONDS 500e-6

static double seconds_on(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

double now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

static double time_calls(const subject *s)
{
    const double start = now();
    for (int64_t i = 0; i < s->repeats; i++)
        s->call(s->context);
    return now() - start;
}

/* A stall must not pass for a slow call, so a short call's length is believed only when seen twice.
 */
void start_sampling(subject *s, bool warm)
{
    if (warm)
        s->call(s->context);
    s->repeats = 1;
    for (double seconds; (seconds = time_calls(s)) < SAMPLE_SECONDS ||
                         (seconds < 40 * SAMPLE_SECONDS && time_calls(s) < SAMPLE_SECONDS);)
        s->repeats *= 2;
    s->count = 0;
    memset(s->events, 0, sizeof s->events);
}

void take_sample(subject *s, bool warm, const counters *events)
{
    if (warm || s->repeats > 1) /* it also wakes the threads */
        s->call(s->context);
    if (events)
        counters_add(events, s->events, -1);
    const double running = seconds_on(CLOCK_THREAD_CPUTIME_ID), seconds = time_calls(s);
    s->lost_core[s->count] = seconds_on(CLOCK_THREAD_CPUTIME_ID) - running < 0.8 * seconds;
    s->samples[s->count++] = seconds / (double)s->repeats;
    if (events)
        counters_add(events, s->events, 1);
}

static int ascending(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* The number of values below the true median is binomial, whatever their distribution. */
static summary summarise(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    const double median = (values[(count - 1) / 2] + values[count / 2]) / 2;
    const int outside = (int)fmax(0, floor(count / 2.0 - 0.98 * sqrt(count) - 0.5));
    return (summary){median, values[outside], values[count - 1 - outside],
                     (values[count - 1 - count / 4] - values[count / 4]) / 2 / median};
}

summary seconds_of(const subject *s)
{
    double values[MAX_SAMPLES];
    return summarise(memcpy(values, s->samples, sizeof values), s->count);
}

summary ratio_of(const subject *s, const subject *other)
{
    double values[MAX_SAMPLES] = {0};
    for (int i = 0; i < s->count; i++)
        values[i] = s->samples[i] / other->samples[i];
    return summarise(values, s->count);
}

int stalls_of(const subject *s)
{
    double fastest = INFINITY;
    int stalls = 0;
    for (int i = 0; i < s->count; i++)
        fastest = fmin(fastest, s->samples[i]);
    for (int i = 0; i < s->count; i++)
        stalls += s->lost_core[i] || s->samples[i] > 3 * fastest;
    return stalls;
}
