/* rms_norm_quant's tiling struct. */
#ifndef TILING_OPS_RMS_NORM_QUANT_H
#define TILING_OPS_RMS_NORM_QUANT_H

#include "tilekey/rms_norm_quant.h"
#include "tiling/shared/norm.h"

typedef struct rms_norm_quant_tiling {
    norm_tiling norm;
    operand weight;
    float weight_offset;
} rms_norm_quant_tiling;

_Static_assert(sizeof(rms_norm_quant_tiling) <= MAX_TILING_BYTES,
               "a tiling struct must fit in a plan");

#endif
