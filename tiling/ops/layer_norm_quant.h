/* layer_norm_quant's tiling struct. */
#ifndef TILING_OPS_LAYER_NORM_QUANT_H
#define TILING_OPS_LAYER_NORM_QUANT_H

#include "tilekey/layer_norm_quant.h"
#include "tiling/shared/norm.h"

typedef struct layer_norm_quant_tiling {
    norm_tiling norm;
    operand weight, bias;
    bool post_norm;
} layer_norm_quant_tiling;

_Static_assert(sizeof(layer_norm_quant_tiling) <= MAX_TILING_BYTES,
               "a tiling struct must fit in a plan");

#endif
