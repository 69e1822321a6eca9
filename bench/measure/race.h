/* A race: every way of running one call, checked against each other and timed in turn. */
#ifndef BENCH_MEASURE_RACE_H
#define BENCH_MEASURE_RACE_H

#include "bench/cases/jobs.h"
#include "bench/measure/rotation.h"

enum { MAX_ENTRANTS = 512 };

typedef struct entrant {
    contender contender;
    int64_t tile_bytes; /* 0 for the default */
    bool is_default;    /* what the planner does unasked */
    bool tied;          /* with the fastest, or the fastest itself: their intervals overlap */
    int samples;
    double median, low, high; /* seconds, with a 95% interval */
} entrant;

typedef struct race {
    const job *job;
    rotation turns;
    int threads;
    void *workspace;
    double limit_seconds;
    int count;
    entrant entrants[MAX_ENTRANTS]; /* the fastest first */
} race;

/* Times each entrant for about `seconds`. With `every_target`, on all of them but the portable one,
 * unless the user names one. Exits if two entrants' outputs differ. */
void race_run(race *r, const job *j, const invocation *v, double seconds, bool every_target);
void race_free(race *r);

const entrant *default_entrant(const race *r);

#endif
