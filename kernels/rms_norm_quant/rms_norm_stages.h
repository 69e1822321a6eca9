/* rms_norm_quant's stages. */
#ifndef KERNELS_RMS_NORM_QUANT_RMS_NORM_STAGES_H
#define KERNELS_RMS_NORM_QUANT_RMS_NORM_STAGES_H

#include "kernels/shared/norm/norm_stages.h"
#include "tiling/ops/rms_norm_quant.h"

typedef struct rms_norm_stages {
    norm_stages norm; /* its terms are the squares */

    /* Makes v into t, and returns the bits of its largest magnitude. */
    int32_t (*weigh)(float *v, float factor, const void *weight, float offset, int64_t count,
                     next_row next);
} rms_norm_stages;

extern const driver tk_rms_norm_quant_driver;

#endif
