/* A team of threads at work. Its leader hands out jobs, takes part in each, and does whatever lies
 * between them alone. It waits only for pieces that a helper has begun, never for a helper to come.
 */
#ifndef DISPATCH_TEAM_H
#define DISPATCH_TEAM_H

#include <stdatomic.h>
#include <stdbool.h>

#include "tiling/base/partition.h"

/* Independent blocks, each cut into pieces. */
typedef struct team_job {
    void (*run)(const void *context, int block, int piece, int worker);
    const void *context;
    int blocks, pieces;
    int workers;        /* at most: the team may be smaller */
    bool fixed;         /* no worker takes another's blocks */
    double nanoseconds; /* that it would take one thread */
} team_job;

/* Each worker starts on a queue of its own, so that it meets the same data in every call. Past
 * this many, workers share queues. */
enum { MAX_QUEUES = 64 };

typedef struct team {
    struct {
        _Alignas(CACHE_LINE) _Atomic uint64_t state;
    } queues[MAX_QUEUES];

    _Alignas(CACHE_LINE) team_job job; /* it holds while any of its pieces is unfinished */
    _Atomic int unfinished;
    _Alignas(CACHE_LINE) _Atomic bool dismissed;

    /* The leader's own. */
    _Alignas(CACHE_LINE) int size;
    double saved, stalled; /* nanoseconds: the work that helpers did, and long waits for them */
} team;

void tk_team_start(team *t, int size);

/* For the leader, who is worker 0. It returns when the job is done. */
void tk_share_out(team *t, const team_job *job);

/* For each of the others. It returns when the team is dismissed. */
void tk_help(team *t, int worker);

/* A wait that is this long means that a thread has lost its core. */
enum { STALL_NANOSECONDS = 100000 };

int64_t tk_nanoseconds(void);

#endif
