#include "bench/measure/timing.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Long enough to hide the clock and the wake-up of threads, short enough to miss most noise. */
#define SAMPLE_SECONDS 500e-6

double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static volatile sig_atomic_t interrupt_seen;

static void note_interrupt(int number)
{
    (void)number;
    interrupt_seen = 1;
}

void catch_interrupts(void)
{
    const struct sigaction once = {.sa_handler = note_interrupt,
                                   .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &once, NULL);
}

bool interrupted(void)
{
    return interrupt_seen;
}

void exit_if_interrupted(int done, int total)
{
    if (!interrupted())
        return;
    fflush(stdout);
    fprintf(stderr, "tilekey: interrupted; %d of %d cases were measured, and are kept\n", done,
            total);
    exit(128 + SIGINT);
}

static double sample(const subject *s)
{
    const double start = now();
    for (int64_t i = 0; i < s->repeats; i++)
        s->call(s->context);
    return (now() - start) / (double)s->repeats;
}

static int ascending(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void summarise(subject *s)
{
    qsort(s->samples, (size_t)s->count, sizeof *s->samples, ascending);
    s->median = (s->samples[(s->count - 1) / 2] + s->samples[s->count / 2]) / 2;
    /* The number of samples below the true median is binomial, whatever their distribution. */
    const int outside = (int)fmax(0, floor(s->count / 2.0 - 0.98 * sqrt(s->count) - 0.5));
    s->low = s->samples[outside];
    s->high = s->samples[s->count - 1 - outside];
    s->spread =
        (s->samples[s->count - 1 - s->count / 4] - s->samples[s->count / 4]) / 2 / s->median;
}

void measure(subject *subjects, int count, double seconds, int min_rounds, bool warm)
{
    for (subject *s = subjects; s < subjects + count; s++) {
        if (warm)
            s->call(s->context);
        for (s->repeats = 1; sample(s) * (double)s->repeats < SAMPLE_SECONDS;)
            s->repeats *= 2;
        s->count = 0;
    }
    const double end = now() + seconds;
    for (int round = 0;
         round < MAX_SAMPLES && (round < min_rounds || (now() < end && !interrupted())); round++) {
        for (subject *s = subjects; s < subjects + count; s++) {
            if (warm)
                s->call(s->context);
            s->samples[s->count++] = sample(s);
        }
    }
    for (subject *s = subjects; s < subjects + count; s++)
        summarise(s);
}

void show_progress(const char *label, int done, int total, double started)
{
    enum { WIDTH = 20 };
    if (!isatty(STDERR_FILENO))
        return;
    fputs("\r\033[K", stderr);
    if (!label)
        return;
    fprintf(stderr, "[%-*.*s] %d/%d", WIDTH, WIDTH * done / total, "====================", done,
            total);
    if (done > 0)
        fprintf(stderr, ", %.0f s left", (now() - started) / done * (total - done));
    fprintf(stderr, "  %.36s", label);
}
