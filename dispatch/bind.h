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

tk_status tk_check_apart(const call *c, addresses workspace, tk_error *error);

#endif
