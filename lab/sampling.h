/* Timing things against each other on a noisy machine: in turn, many times, by the median. */
#ifndef LAB_SAMPLING_H
#define LAB_SAMPLING_H

#include <stdbool.h>
#include <stdint.h>

#include "lab/counters.h"

enum { MAX_SAMPLES = 256 };

typedef struct summary {
    double median;
    double low, high; /* a 95% confidence interval for the median */
    double spread;    /* half the distance between the quartiles, as a share of the median */
} summary;

typedef struct subject {
    void (*call)(void *context);
    void *context;

    int64_t repeats; /* calls in a sample */
    int count;
    double samples[MAX_SAMPLES]; /* seconds for a call, in the order of taking */
    bool lost_core[MAX_SAMPLES];
    double events[COUNTERS]; /* in all of them */
} subject;

/* Seconds on a monotonic clock. */
double now(void);

/* Finds how many calls make a sample. With `warm`, here and below, an untimed call first brings the
 * subject's buffers back into the cache. */
void start_sampling(subject *s, bool warm);

/* `events` may be NULL. */
void take_sample(subject *s, bool warm, const counters *events);

summary seconds_of(const subject *s);

/* The times of one over those of another, taken in the same rounds. A change in the machine's speed
 * that lasts longer than a round drops out. */
summary ratio_of(const subject *s, const subject *other);

/* The samples in which the caller lost its core, or that took several times the fastest. */
int stalls_of(const subject *s);

#endif
