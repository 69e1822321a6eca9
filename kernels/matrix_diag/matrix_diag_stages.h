/* What matrix_diag's driver asks of its stages. */
#ifndef KERNELS_MATRIX_DIAG_MATRIX_DIAG_STAGES_H
#define KERNELS_MATRIX_DIAG_MATRIX_DIAG_STAGES_H

#include "kernels/kernel.h"
#include "kernels/shared/short_rows/repeater.h"
#include "tiling/ops/matrix_diag.h"

/* Consecutive rows, which go on from one matrix into the next. */
typedef struct diag_run {
    char *y;       /* the first row */
    const char *x; /* its element */
    int64_t first; /* its number within its matrix */
    int64_t rows;
    int64_t x_matrix_stride, y_matrix_stride;
} diag_run;

/* For short rows: repeat each element along its row, and keep the copy that is on the diagonal. */
typedef struct diag_pattern {
    repeater repeats;
    /* Identity matrices of all-ones elements, end to end: at least one, and a vector more. */
    _Alignas(CACHE_LINE) char mask[DIAG_PACKED_ROW_BYTES * DIAG_PACKED_ROW_BYTES + REPEATED_BYTES];
} diag_pattern;

typedef struct diag_stages {
    void (*elements)(const diag_tiling *t, const diag_run *run); /* every element, at any strides */
    void (*diagonal)(const diag_tiling *t, const diag_run *run); /* the diagonal alone */
    void (*rows)(const diag_tiling *t, const diag_run *run); /* contiguous, and a line or longer */

    /* These take one stretch of memory; `packed`, whole matrices from one stretch of x. */
    void (*streamed)(const diag_tiling *t, const diag_run *run);
    void (*packed)(const diag_tiling *t, const diag_run *run, const diag_pattern *pattern);
} diag_stages;

extern const driver tk_matrix_diag_driver;

#endif
