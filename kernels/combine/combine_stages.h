/* combine's stage. */
#ifndef KERNELS_COMBINE_COMBINE_STAGES_H
#define KERNELS_COMBINE_COMBINE_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/combine.h"

enum { ROWS_AT_ONCE = 8 };
enum { ROW_PREFETCH_BYTES = 512 }; /* short, since several rows stream at once */

typedef struct weighted_rows {
    int count;
    int64_t bytes_left; /* of each row. What follows is another token's, and is not prefetched */
    const void *rows[ROWS_AT_ONCE];
    float weights[ROWS_AT_ONCE];
} weighted_rows;

typedef struct combine_stages {
    const float_row_stages *floats;

    /* `sums` has room for whole steps. */
    void (*add)(float *sums, const weighted_rows *rows, int64_t columns);
} combine_stages;

#endif
