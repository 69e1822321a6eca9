/* pool's stages. Each works on a row of f32, `v`, which has zeros up to a whole step. */
#ifndef KERNELS_POOL_POOL_STAGES_H
#define KERNELS_POOL_POOL_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/pool.h"

typedef struct pool_stages {
    const float_row_stages *floats;
    void (*add)(float *v, const void *row, float weight, int64_t count);
    void (*keep_larger)(float *v, const void *row, int64_t count);
    void (*divide)(float *v, float divisor, int64_t count);
    float (*sum_squares)(const float *v, int64_t count);
} pool_stages;

extern const driver tk_pool_driver;

#endif
