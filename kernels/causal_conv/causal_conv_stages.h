/* causal_conv's stages. They work on the first `count` channels of a tile's rows. */
#ifndef KERNELS_CAUSAL_CONV_CAUSAL_CONV_STAGES_H
#define KERNELS_CAUSAL_CONV_CAUSAL_CONV_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/causal_conv.h"

enum { CONV_SHUFFLED_TAPS = 4 };

typedef struct causal_conv_stages {
    const float_row_stages *floats;

    /* Fills tile->out. The rows of x are oldest first, and have zeros up to a whole unit. */
    void (*convolve)(conv_tile *tile, float *const *rows, int64_t taps, int64_t count);

    /* Between rows and a contiguous [count, taps], for 2 to CONV_SHUFFLED_TAPS and whole units. */
    void (*split_taps)(float *const *rows, const char *from, int64_t taps, int64_t count);
    void (*join_taps)(char *to, float *const *rows, int64_t taps, int64_t count);
} causal_conv_stages;

extern const driver tk_causal_conv_driver;

#endif
