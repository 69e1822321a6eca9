/* One of the command's cases, raced beside its limits. */
#ifndef BENCH_MEASURE_SWEPT_H
#define BENCH_MEASURE_SWEPT_H

#include "bench/cases/instance.h"
#include "bench/cases/jobs.h"
#include "lab/race.h"

typedef struct swept {
    const job *job;
    instance instance;
    race race;
    double memory_seconds, arithmetic_seconds; /* the limits; the second may be 0 */
} swept;

/* Times each candidate for at most about `seconds`, and prints any warnings. With `storable`, it
 * tries only what a tuning entry can hold. Exits if two candidates' outputs differ. */
void sweep_job(swept *s, const job *j, const invocation *v, double seconds, bool storable);
void swept_free(swept *s);

#endif
