/* What swiglu_quant's driver asks of its stages. */
#ifndef KERNELS_SWIGLU_QUANT_H
#define KERNELS_SWIGLU_QUANT_H

#include "kernels/kernel.h"
#include "tiling/swiglu_quant.h"

/* A run's smoothing scales, or its offsets. Per channel, the step that starts at column i reads
 * from values[i & wrap]; so with a wrap of 0, one step's worth of neutral values serves any row. */
typedef struct factors {
    const float *values;
    int64_t wrap;
} factors;

typedef struct swiglu_run {
    const void *gate, *up;
    factors smooth, offsets;
    int64_t count;
    bool streaming;
} swiglu_run;

typedef struct swiglu_stages {
    /* Dynamic mode. `gate` writes t, and returns the bits of its largest magnitude. */
    int32_t (*gate)(float *t, const swiglu_run *run);
    void (*quantise)(void *y, const float *t, float multiplier, const swiglu_run *run);

    /* Static mode. */
    void (*fused)(void *y, const swiglu_run *run);
} swiglu_stages;

extern const driver tk_swiglu_quant_driver;

#endif
