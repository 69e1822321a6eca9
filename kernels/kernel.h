/* A kernel is a driver and its stages. The driver is plain C, compiled once, that walks a block's
 * tiles. A stage is a vector loop over one contiguous run, compiled once for each target. */
#ifndef KERNELS_KERNEL_H
#define KERNELS_KERNEL_H

#include "tiling/planner/operator.h"

/* A plan bound to buffers. */
typedef struct call {
    const plan *plan;
    char *buffers[TK_MAX_TENSORS];
    char *workspace; /* starts on a cache line */
    bool in_order;   /* the data makes blocks collide, so the first does all the work */
} call;

_Static_assert(sizeof(call) <= sizeof(tk_call), "a call must fit in its public shell");

typedef struct driver {
    /* Optional. Checks the data that can be wrong, before anything is written. */
    tk_status (*check)(call *c, tk_error *error);

    void (*run)(const call *c, int phase, int block, int worker);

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

/* In a file that is compiled for each target: tk_NAME_avx2, and so on. */
#define FOR_TARGET(name) PASTE_TARGET(name, TARGET)
#define FOR_BASE_TARGET(name) PASTE_TARGET(name, BASE_TARGET)
#define PASTE_TARGET(name, target) PASTE_TARGET_(name, target)
#define PASTE_TARGET_(name, target) tk_##name##_##target

static inline const void *tiling_of(const call *c)
{
    return c->plan->tiling;
}

static inline const void *stages_of(const call *c)
{
    return c->plan->kernel->stages;
}

#endif
