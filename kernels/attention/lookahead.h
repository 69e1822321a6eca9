/* Asking for the lines of the cache that are read next. */
#ifndef KERNELS_ATTENTION_LOOKAHEAD_H
#define KERNELS_ATTENTION_LOOKAHEAD_H

#include "kernels/vector/prefetch.h"

enum { LOOK_LINES = 4, LOOK_BYTES = LOOK_LINES * CACHE_LINE, MOST_RUNS = 256 };

/* While a tile multiplies a chunk's keys it asks for the values, and during those for the next
 * keys. Every stage that takes long asks for a few lines at a time, so that memory is never idle.
 * They go to L2, and as nearly as can be in the order of their addresses. */
typedef struct lookahead {
    uintptr_t line, end; /* what is left of the run in hand */
    uintptr_t start;
    int next, count;
    range runs[MOST_RUNS]; /* of bytes, counted from `start` */
} lookahead;

/* False once there is nothing left to ask for. */
static inline __attribute__((always_inline)) bool look_ahead(lookahead *ahead)
{
    uintptr_t line = ahead->line, end = ahead->end;
    if (__builtin_expect(line + LOOK_BYTES - CACHE_LINE < end, 1)) {
#pragma GCC unroll 4
        for (int i = 0; i < LOOK_LINES; i++)
            prefetch_line(TO_L2, (const void *)line, i * CACHE_LINE);
        ahead->line = line + LOOK_BYTES;
        return true;
    }
    int left = LOOK_LINES;
    do {
        if (line >= end) {
            if (ahead->next == ahead->count)
                break;
            const range run = ahead->runs[ahead->next++];
            line = (ahead->start + (uintptr_t)run.first) & -(uintptr_t)CACHE_LINE;
            ahead->end = end = ahead->start + (uintptr_t)run.end;
        }
        prefetch_line(TO_L2, (const void *)line, 0);
        line += CACHE_LINE;
    } while (--left > 0);
    ahead->line = line;
    return left == 0;
}

#endif
