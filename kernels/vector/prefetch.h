/* Asking for cache lines before they are needed. Their addresses need not exist. */
#ifndef KERNELS_VECTOR_PREFETCH_H
#define KERNELS_VECTOR_PREFETCH_H

#include "kernels/kernel.h"

/* L2 has room for several times as many misses as L1. That counts where the hardware does not find
 * the stream itself. */
typedef enum prefetch_kind { TO_L1, TO_L2, FOR_STORES } prefetch_kind;

/* The line that is `ahead` bytes after an address.
 *
 * GCC takes a function that only prefetches to have no effect, and drops its calls. The empty
 * statement is an effect. */
static inline __attribute__((always_inline)) void prefetch_line(prefetch_kind kind,
                                                                const void *from, int64_t ahead)
{
    const void *line = (const void *)((uintptr_t)from + (uintptr_t)ahead);
    if (kind == TO_L2)
        __builtin_prefetch(line, 0, 2);
    else if (kind == FOR_STORES)
        __builtin_prefetch(line, 1);
    else
        __builtin_prefetch(line);
    __asm__ volatile("" : :);
}

/* The lines of `bytes` bytes from there on. */
static inline __attribute__((always_inline)) void
prefetch_span(prefetch_kind kind, const void *from, int64_t ahead, int64_t bytes)
{
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        prefetch_line(kind, from, ahead + at);
}

#endif
