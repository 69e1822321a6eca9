/* Timing things against each other on a noisy machine: in turn, many times, by the median. */
#ifndef BENCH_MEASURE_TIMING_H
#define BENCH_MEASURE_TIMING_H

#include "bench/base/text.h"

enum { MAX_SAMPLES = 256 };

typedef struct subject {
    void (*call)(void *context);
    void *context;

    /* Results. */
    int64_t repeats; /* calls in a sample */
    int count;
    double samples[MAX_SAMPLES]; /* seconds for a call, ascending */
    double median;
    double spread;    /* half the distance between the quartiles, as a share of the median */
    double low, high; /* a 95% confidence interval for the median */
} subject;

/* Seconds on a monotonic clock. */
double now(void);

/* Samples the subjects in turn for about `seconds`, and at least `min_rounds` times each. With
 * `warm`, an untimed call before each sample brings the subject's buffers back into the cache. */
void measure(subject *subjects, int count, double seconds, int min_rounds, bool warm);

/* One line on standard error that is rewritten, if that is a terminal. NULL clears it. */
void show_progress(const char *label, int done, int total, double started);

/* After this, Ctrl-C only cuts `measure` short, and a second one ends the program. */
void catch_interrupts(void);
bool interrupted(void);

/* Says how far the work got, and exits as an interrupted program does. */
void exit_if_interrupted(int done, int total);

#endif
