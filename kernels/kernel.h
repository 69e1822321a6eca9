/* A kernel is a driver and its stages. The driver is plain C, compiled once, that walks a block's
 * tiles. A stage is a vector loop over one contiguous run, compiled once for each target. */
#ifndef KERNELS_KERNEL_H
#define KERNELS_KERNEL_H

#include "tiling/planner/operator.h"

/* A plan bound to buffers. */
typedef struct call {
    const plan *plan;
    char *buffers[TK_MAX_TENSORS];
    char *workspace;       /* starts on a cache line */
    const int64_t *bounds; /* the caller's own shares, or NULL */
    bool in_order;         /* the data makes blocks collide, so the first does all the work */

    /* NULL, or the plan's `counters`, all 0. The call then does without its last phase, and leaves
     * them 0. A workspace cannot hold them, since it may start as anything. */
    struct team_word *counters;
} call;

_Static_assert(sizeof(call) <= sizeof(tk_call), "a call must fit in its public shell");

/* What a thread runs in one go: a block of a phase, or one of its pieces. */
typedef struct task {
    int phase, block, worker;
    int piece, pieces;
    bool follows; /* this worker's last task was of the same phase, and its scratch is as it left it
                   */
} task;

typedef struct driver {
    /* Optional. Checks the data that can be wrong, before anything is written. It reads only the
     * int32 and int64 inputs, if the operator takes any, and keeps nothing in the workspace: a
     * program checks once for all the calls that have the same plan and indices. */
    tk_status (*check)(call *c, tk_error *error);

    void (*run)(const call *c, const task *k);

    /* Optional. Does all the work of some rows. */
    void (*run_rows)(const call *c, range rows, int worker);

    /* Optional. The split that a finished call went on with, where the data decides. */
    int (*split_taken)(const call *c);
} driver;

typedef struct kernel {
    uint64_t key;
    const driver *driver;
    const void *stages;       /* the driver knows their type */
    const geometry *geometry; /* where tiling depends on the kernel */
} kernel;

/* One operator's kernels on one target. Only the key bits in `mask` choose among them; the driver
 * sees to the other fields. */
typedef struct kernel_table {
    uint64_t mask;
    const kernel *kernels;
    int count;
} kernel_table;

/* In a file that is compiled for each target: tk_NAME_avx2, and so on. The shared stages are in
 * the last of its bases. */
#define FOR_TARGET(name) PASTE_TARGET(name, TARGET)
#define FOR_BASE_TARGET(name) PASTE_TARGET(name, BASE_TARGET)
#define PASTE_TARGET(name, target) PASTE_TARGET_(name, target)
#define PASTE_TARGET_(name, target) tk_##name##_##target

/* A task's part of some work that is counted in other units than the plan's. */
static inline range share_of(const call *c, const task *k, int64_t units)
{
    const range block = c->bounds ? rescaled((range){c->bounds[k->block], c->bounds[k->block + 1]},
                                             c->plan->units, units)
                                  : partition(units, c->plan->blocks, k->block);
    return piece_of(block, k->pieces, k->piece);
}

static inline range units_of(const call *c, const task *k)
{
    return share_of(c, k, c->plan->units);
}

/* The same as parts of 1, for work that the driver weighs itself. */
typedef struct portion {
    double from, to;
} portion;

static inline portion portion_of(const call *c, const task *k)
{
    const int64_t whole = (int64_t)c->plan->blocks << 32;
    const range part = share_of(c, k, whole);
    return (portion){(double)part.first / (double)whole, (double)part.end / (double)whole};
}

static inline const void *tiling_of(const call *c)
{
    return c->plan->tiling;
}

static inline const void *stages_of(const call *c)
{
    return c->plan->kernel->stages;
}

#endif
