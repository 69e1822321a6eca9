/* Asking for the rows of the cache that are read next. */
#ifndef KERNELS_ATTENTION_LOOKAHEAD_H
#define KERNELS_ATTENTION_LOOKAHEAD_H

#include "kernels/attention/attention_stages.h"
#include "kernels/vector/prefetch.h"

enum { LOOK_BYTES = ROWS_PER_LOOK * CACHE_LINE };

/* A line of each of a few rows. False once there is nothing left to ask for. */
static inline __attribute__((always_inline)) bool look_ahead(lookahead *a)
{
    if (a->rows >= a->end)
        return false;
#pragma GCC unroll 4
    for (int i = 0; i < ROWS_PER_LOOK; i++)
        prefetch_line(TO_L2, a->start + a->at, a->rows[i]);
    a->at += CACHE_LINE;
    if (a->at >= a->row_bytes) {
        a->at = (a->row_bytes - 1) & (CACHE_LINE - 1);
        a->rows += ROWS_PER_LOOK;
    }
    return true;
}

#endif
