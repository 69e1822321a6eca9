/* The default executor: OpenMP, so that a process has one pool of threads and not two. */
#ifndef DISPATCH_THREADS_H
#define DISPATCH_THREADS_H

#include "dispatch/team.h"

/* The runtime's thread count for the calling thread, capped by a quota unless that is 0. */
int tk_default_workers(int cpu_quota);

/* Calls `lead` on this thread, with a team of up to `workers`; or with NULL if there can be none,
 * or if it is resting and the caller does not insist. */
void tk_with_team(int workers, bool insist, void (*lead)(team *t, void *context), void *context);

/* Whether to use a team, going by how it has done. Times are in nanoseconds. */
typedef struct team_record {
    _Atomic int64_t lost; /* to stalls, and not yet made up for by the work of helpers */
    _Atomic int64_t resting_until;
} team_record;

void tk_note_team(team_record *r, int64_t now, double saved, double stalled);

#endif
