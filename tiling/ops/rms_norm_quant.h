/* rms_norm_quant's key and tiling struct, which extend the quantiser's. */
#ifndef TILING_OPS_RMS_NORM_QUANT_H
#define TILING_OPS_RMS_NORM_QUANT_H

#include "tilekey/rms_norm_quant.h"
#include "tiling/shared/row_quant.h"

enum { NORM_WEIGHT_SHIFT = QUANT_PAIRED_SHIFT + 1, NORM_RESIDUAL_SHIFT = NORM_WEIGHT_SHIFT + 2 };

/* The square of element i goes to partial sum i mod this. */
enum { SQUARE_SUMS = 64 };

typedef struct float_run {
    tk_dtype dtype; /* TK_NO_DTYPE if it is absent */
    int64_t stride;
} float_run;

typedef struct rms_norm_quant_tiling {
    row_quant_tiling quant; /* its loops walk x as operand a, and the residual as b */
    float_run x, residual, weight;
    float eps, weight_offset;
    int64_t v_offset, v_row_bytes; /* each worker's row of f32, in the workspace */
} rms_norm_quant_tiling;

_Static_assert(sizeof(rms_norm_quant_tiling) <= MAX_TILING_BYTES,
               "a tiling struct must fit in a plan");

#endif
