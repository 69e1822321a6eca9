/* The default executor: OpenMP, so that a process has one pool of threads and not two. */
#ifndef DISPATCH_THREADS_H
#define DISPATCH_THREADS_H

#include "kernels/kernel.h"

/* The runtime's thread count for the calling thread, capped by a quota unless that is 0. */
int tk_team_size(int cpu_quota);

/* Runs a call on a team of threads. Returns false, having done nothing, if there can be none. */
bool tk_run_on_team(const call *c);

/* Runs the blocks of a phase that fall to one of `workers` workers. */
void tk_run_share(const call *c, int phase, int worker, int workers);

#endif
