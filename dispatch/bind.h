/* The parts of binding that a program does at different times. */
#ifndef DISPATCH_BIND_H
#define DISPATCH_BIND_H

#include "kernels/kernel.h"

typedef struct addresses {
    uintptr_t low, high;
} addresses;

static inline addresses addresses_of(const call *c, int tensor)
{
    const extent *e = &c->plan->footprint.extents[tensor];
    const uintptr_t base = (uintptr_t)c->buffers[tensor];
    return (addresses){base + (uintptr_t)e->low, base + (uintptr_t)e->high};
}

static inline bool meet(addresses a, addresses b)
{
    return a.low < b.high && b.low < a.high;
}

/* The `data` of each tensor in an argument struct. */
void tk_collect_buffers(void **buffers, const operator_def *op, const void *args);

/* Given the plan, takes the buffers, and checks their alignment and overlap. */
tk_status tk_bind_pointers(call *c, void *const *buffers, tk_error *error);

/* Finds the first cache line of a workspace, if that has the bytes that the `user` needs. */
static inline tk_status take_workspace(char **start, void *workspace, size_t bytes, size_t needed,
                                       const char *user, tk_error *error)
{
    if (!workspace || bytes < needed)
        return FAIL(error, TK_ERROR_WORKSPACE, "the workspace has %zu bytes, but the %s needs %zu",
                    workspace ? bytes : 0, user, needed);
    *start = (char *)workspace + -(uintptr_t)workspace % CACHE_LINE;
    return TK_OK;
}

static inline tk_status check_apart(const call *c, const void *workspace, size_t bytes,
                                    tk_error *error)
{
    const addresses scratch = {(uintptr_t)workspace, (uintptr_t)workspace + bytes};
    EACH_TENSOR (i, c->plan->footprint.used) {
        if (meet(scratch, addresses_of(c, i)))
            return FAIL(error, TK_ERROR_OVERLAP,
                        "the workspace meets the address range of %s; give it memory of its own",
                        c->plan->op->tensors[i].name);
    }
    return TK_OK;
}

#endif
