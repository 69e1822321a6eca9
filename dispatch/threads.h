/* The default threads: OpenMP's, so that a process has one pool and not two. */
#ifndef DISPATCH_THREADS_H
#define DISPATCH_THREADS_H

#include "dispatch/team.h"

/* Does a job, inside the floating-point guard, with a team of up to `workers`. This thread does it
 * alone if there can be no team, or if the team is resting and the caller does not insist. */
void tk_with_team(team_job job, int workers, bool insist);

/* Whether to use a team, going by how it has done. Times are in nanoseconds. */
typedef struct team_record {
    _Atomic int64_t lost; /* to stalls, and not yet made up for by the work of helpers */
    _Atomic int64_t resting_until;
} team_record;

void tk_note_team(team_record *r, int64_t now, double saved, double stalled);

#endif
