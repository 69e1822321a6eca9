/* The default executor: OpenMP, so that a process has one pool of threads and not two. */
#ifndef DISPATCH_THREADS_H
#define DISPATCH_THREADS_H

#include <stdbool.h>

/* The runtime's thread count for the calling thread, capped by a quota unless that is 0. */
int tk_default_workers(int cpu_quota);

/* Work in phases, with a barrier between each two. */
typedef struct team_job {
    void (*run)(const void *context, int phase, int worker, int workers);
    const void *context;
    int phases;
    int workers; /* at most: the runtime may give fewer threads */
} team_job;

/* Runs a job on a team of the runtime's default size, or of the job's workers if they are more.
 * Returns false, having done nothing, if there can be no team. */
bool tk_run_on_team(const team_job *job);

#endif
