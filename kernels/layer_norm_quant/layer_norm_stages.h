/* layer_norm_quant's stages. */
#ifndef KERNELS_LAYER_NORM_QUANT_LAYER_NORM_STAGES_H
#define KERNELS_LAYER_NORM_QUANT_LAYER_NORM_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "kernels/shared/norm/norm_stages.h"
#include "tiling/ops/layer_norm_quant.h"

/* Contiguous runs, or NULL for those that are absent. */
typedef struct affine {
    const void *weight, *bias;
} affine;

typedef struct layer_norm_stages {
    norm_stages norm; /* its terms are the values */
    const float_row_stages *floats;

    /* Makes v into d, and returns the sum of the squares of that. */
    float (*centre)(float *v, float mean, int64_t count);

    /* Makes d into t, and returns the bits of its largest magnitude. */
    int32_t (*weigh)(float *d, float factor, affine by, int64_t count, next_row next);
} layer_norm_stages;

extern const driver tk_layer_norm_quant_driver;

#endif
