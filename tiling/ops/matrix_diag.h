/* matrix_diag's key and tiling struct. Rows are numbered through all of the matrices. */
#ifndef TILING_OPS_MATRIX_DIAG_H
#define TILING_OPS_MATRIX_DIAG_H

#include "tiling/base/loops.h"
#include "tiling/planner/operator.h"

enum { DIAG_X, DIAG_Y }; /* also in the loops */
enum { DIAG_COPY, DIAG_ELEMENTS, DIAG_PACKED, DIAG_MATRICES, DIAG_BANDS };

#define DIAG_KEY(element_bytes) KEY_FIELD(KEY_FIELDS_SHIFT, element_bytes)

/* The longest row that is built in registers. */
enum { DIAG_PACKED_ROW_BYTES = 64 };

typedef struct diag_tiling {
    loops matrices;
    int64_t n, element_bytes;
    int64_t x_stride, row_stride, column_stride;
    bool rows_adjacent;     /* a matrix is one stretch of memory */
    bool matrices_adjacent; /* and so is a run of the innermost loop */

    int64_t unit_rows, tile_rows;
    int64_t streaming;
    int64_t prefers_memset; /* even for rows of a few lines */
} diag_tiling;

#endif
