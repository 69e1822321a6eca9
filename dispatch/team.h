/* A team of threads that works through phases. It has no leader: whoever ends the last task of a
 * phase opens the next. So it waits only for tasks that have begun, never for a thread to come.
 *
 * A phase has a queue for each worker, who thus meets the same data in every run. One that has
 * emptied its own goes on to its neighbours'. Opening a phase is one store, and closing it a count
 * in two levels, so neither grows with the team. */
#ifndef DISPATCH_TEAM_H
#define DISPATCH_TEAM_H

#include "kernels/team_word.h"

/* Every queue has as many slots as the others. A slot holds a task, or nothing. */
typedef struct team_phase {
    int queues, slots;  /* at least 1 of each; workers from `queues` up sit the phase out */
    bool fixed;         /* no worker takes from another's queue */
    double nanoseconds; /* that it would take one thread */
} team_phase;

typedef struct team_job {
    /* Runs alone, between phases. It describes the next, or returns false at the end. */
    bool (*next)(void *context, int workers, int worker, team_phase *phase);

    /* *last is the worker's own, and 0 at its first slot of each phase. */
    void (*run)(const void *context, int queues, int queue, int slot, int worker, int *last);

    void *context;
} team_job;

enum { QUEUES_IN_GROUP = 16 };

/* A queue for each worker, and a count of finished slots for each group of queues. */
static inline int team_words(int workers)
{
    return workers + (int)ceil_div(workers, QUEUES_IN_GROUP);
}

typedef struct team {
    team_job job;
    team_word *queues, *groups;
    int workers;           /* worker 0 may lower this before it starts */
    double saved, stalled; /* at the end, nanoseconds: the others' work, and long waits for them */

    _Alignas(CACHE_LINE) _Atomic uint64_t phase;
    double slot_nanoseconds, all_nanoseconds;

    team_word finished_groups;
} team;

void tk_team_start(team *t, team_job job, int workers, team_word *words);

/* Returns when the job is done. Worker 0 must come, and the others may. */
void tk_team_work(team *t, int worker);

/* A wait that is this long means that a thread has lost its core. */
enum { STALL_NANOSECONDS = 100000 };

int64_t tk_nanoseconds(void);

#endif
