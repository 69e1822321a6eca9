/* A call's tasks: how they lie in a team's queues, and running them. */
#ifndef DISPATCH_TASKS_H
#define DISPATCH_TASKS_H

#include "kernels/kernel.h"

/* A queue has a run of blocks, and a slot for each of their pieces. */
static inline int slots_of(const plan *p, int queues)
{
    return (p->blocks <= queues ? 1 : (int)ceil_div(p->blocks, queues)) * p->pieces;
}

/* Runs what a slot holds. `k` has the phase, the worker and `follows`. Returns false if the slot is
 * empty. The caller has entered the floating-point guard. */
static inline bool run_slot(const call *c, task k, int queues, int queue, int slot)
{
    const plan *p = c->plan;
    const range own = partition(p->blocks, queues, queue);
    k.block = (int)own.first + slot / p->pieces;
    k.piece = slot % p->pieces;
    k.pieces = c->in_order ? 1 : p->pieces;
    if (k.block >= own.end || k.piece >= k.pieces)
        return false;
    p->kernel->driver->run(c, &k);
    return true;
}

static inline void run_blocks(const call *c, int phase, range blocks, int worker)
{
    for (int64_t block = blocks.first; block < blocks.end; block++)
        c->plan->kernel->driver->run(c, &(const task){phase, (int)block, worker, .pieces = 1,
                                                      .follows = block > blocks.first});
}

static inline void run_alone(const call *c)
{
    for (int phase = 0; phase < c->plan->phases; phase++)
        run_blocks(c, phase, (range){0, c->plan->blocks}, 0);
}

#endif
