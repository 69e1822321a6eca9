/* Asking for the rows of the cache that are read next. */
#ifndef KERNELS_ATTENTION_LOOKAHEAD_H
#define KERNELS_ATTENTION_LOOKAHEAD_H

#include "kernels/attention/attention_stages.h"
#include "kernels/vector/prefetch.h"

enum { LOOK_BYTES = ROWS_PER_LOOK * CACHE_LINE };

/* A line of each of a few rows. False once there is nothing left to ask for.
 *
 * Direct products of floats ask for L1, which on Ice Lake is up to a fifth faster where a head's
 * rows lie apart. Packed products need L1 for their strips. */
static inline __attribute__((always_inline)) bool look_ahead(prefetch_kind kind, lookahead *ahead)
{
    wanted_rows *a = &ahead->now;
    if (__builtin_expect(a->rows >= a->end, 0)) {
        if (!ahead->next.rows)
            return false;
        *a = ahead->next;
        ahead->next.rows = NULL;
    }
    const char *line = a->start + a->at;
#pragma GCC unroll 4
    for (int i = 0; i < ROWS_PER_LOOK; i++)
        prefetch_line(kind, line, a->rows[i]);
    a->at += CACHE_LINE;
    if (a->at >= a->row_bytes) {
        a->at = (a->row_bytes - 1) & (CACHE_LINE - 1);
        a->rows += ROWS_PER_LOOK;
    }
    return true;
}

#endif
