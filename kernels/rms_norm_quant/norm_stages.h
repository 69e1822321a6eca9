/* rms_norm_quant's stages. Each works on a row of f32, `v`. */
#ifndef KERNELS_RMS_NORM_QUANT_NORM_STAGES_H
#define KERNELS_RMS_NORM_QUANT_NORM_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "kernels/shared/row_quant/row_quant_stages.h"
#include "tiling/ops/rms_norm_quant.h"

/* The next row of a tensor, to prefetch `size` bytes of for each element. */
typedef struct next_row {
    uintptr_t at;
    int64_t size;
} next_row;

typedef struct norm_stages {
    row_quant_stages quant; /* first, for the quantiser's driver */
    const float_row_stages *floats;

    /* Both become their sum, as the residual's dtype holds it. */
    void (*add)(float *v, void *residual, tk_dtype dtype, int64_t count, next_row next);

    /* `count` is a multiple of SQUARE_SUMS. */
    float (*sum_squares)(const float *v, int64_t count);

    void (*weigh)(float *v, float factor, const void *weight, float offset, int64_t count,
                  next_row next);
} norm_stages;

void tk_normalise_row(const call *c, float *v, const int64_t *offsets);

#endif
