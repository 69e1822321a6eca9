/* rope's stage. */
#ifndef KERNELS_ROPE_ROPE_STAGES_H
#define KERNELS_ROPE_ROPE_STAGES_H

#include "kernels/kernel.h"
#include "tiling/ops/rope.h"

/* The heads of one token, each a contiguous run of twice `pairs` channels. `out` may be `x`. */
typedef struct turning {
    const char *x;
    char *out;
    const float *cos, *sin;
    int64_t pairs, heads, x_stride, out_stride;
    bool streaming;
} turning;

typedef struct rope_stages {
    void (*turn)(const turning *t);
} rope_stages;

#endif
