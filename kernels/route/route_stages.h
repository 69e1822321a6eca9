/* route's stages. Each has room to pad its values to a multiple of 16. */
#ifndef KERNELS_ROUTE_ROUTE_STAGES_H
#define KERNELS_ROUTE_ROUTE_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/route.h"

typedef struct route_stages {
    const float_row_stages *floats;
    void (*choose)(int32_t *chosen, int64_t top_k, const float *logits, int64_t count);
    void (*softmax)(float *values, int64_t count);
} route_stages;

#endif
