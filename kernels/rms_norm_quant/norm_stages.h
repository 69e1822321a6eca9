/* rms_norm_quant's stages. Each works on a row of f32, `v`. */
#ifndef KERNELS_RMS_NORM_QUANT_NORM_STAGES_H
#define KERNELS_RMS_NORM_QUANT_NORM_STAGES_H

#include "kernels/shared/row_quant/row_quant_stages.h"
#include "tiling/ops/rms_norm_quant.h"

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
     * it then holds. Adds the squares to the partial sums, and returns the total of those. */
    float (*start)(float *v, const norm_input *in, float sums[SQUARE_SUMS]);

    /* Makes v into t, and returns the bits of its largest magnitude. */
    int32_t (*weigh)(float *v, float factor, const void *weight, float offset, int64_t count,
                     next_row next);
} norm_stages;

extern const driver tk_rms_norm_quant_driver;

#endif
