/* combine's stage. */
#ifndef KERNELS_COMBINE_COMBINE_STAGES_H
#define KERNELS_COMBINE_COMBINE_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/combine.h"

enum { ROWS_AT_ONCE = 8 };

typedef struct weighted_rows {
    int count;
    bool continued; /* the sums have earlier rows in them, and do not start from 0 */
    const void *rows[ROWS_AT_ONCE];
    const void *next[ROWS_AT_ONCE]; /* the next token's, which no hardware prefetcher can guess */
    float weights[ROWS_AT_ONCE];
} weighted_rows;

typedef struct combine_stages {
    const float_row_stages *floats;

    /* `sums` has room for whole steps. */
    void (*add)(float *sums, const weighted_rows *rows, int64_t columns);
} combine_stages;

#endif
