/* The stages that the norms share. They work on a row of f32, `v`. */
#ifndef KERNELS_SHARED_NORM_NORM_STAGES_H
#define KERNELS_SHARED_NORM_NORM_STAGES_H

#include "kernels/shared/row_quant/row_quant_stages.h"
#include "tiling/shared/norm.h"

/* A later row of a tensor, to prefetch `size` bytes of for each element. */
typedef struct next_row {
    uintptr_t at;
    int64_t size;
} next_row;

/* Contiguous runs of a row. */
typedef struct norm_input {
    const void *x;
    void *residual;
    tk_dtype x_dtype, residual_dtype;
    int64_t count;
    bool continued; /* the partial sums have earlier runs in them, and do not start from 0 */
    next_row next;
} norm_input;

typedef struct norm_stages {
    row_quant_stages quant; /* first, for the quantiser's driver */

    /* Makes v, and then zeros up to a whole step. A residual becomes its sum with x, and v is what
     * it then holds. Adds the norm's terms to the partial sums, and returns the total of those. */
    float (*start)(float *v, const norm_input *in, float sums[NORM_SUMS]);
} norm_stages;

#endif
