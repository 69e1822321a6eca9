/* The system's counters of events, for the calling thread in user mode. */
#ifndef LAB_COUNTERS_H
#define LAB_COUNTERS_H

enum { COUNTERS = 4 };
extern const char *const counter_names[COUNTERS];

typedef struct counters {
    int files[COUNTERS]; /* negative for one that the system does not give */
} counters;

counters counters_open(void);
void counters_close(const counters *c);

/* Adds each count so far, times `sign`. One that is not given makes NaN. */
void counters_add(const counters *c, double totals[COUNTERS], double sign);

#endif
