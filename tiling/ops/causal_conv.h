/* causal_conv's key and tiling struct. */
#ifndef TILING_OPS_CAUSAL_CONV_H
#define TILING_OPS_CAUSAL_CONV_H

#include "tilekey/causal_conv.h"
#include "tiling/shared/recurrence.h"

enum { CONV_X_SHIFT = KEY_FIELDS_SHIFT, CONV_SILU_SHIFT = CONV_X_SHIFT + 6 };

enum {
    CONV_MAX_TAPS = 8,
    CONV_UNIT = 64,  /* channels: whole lines of every operand */
    CONV_TILE = 512, /* the channels that go through all the tokens together */
};

/* A tile's operands as rows of f32. Each worker has one, in the workspace. */
typedef struct conv_tile {
    float weights[CONV_MAX_TAPS][CONV_TILE];
    float inputs[CONV_MAX_TAPS][CONV_TILE]; /* a ring of the last `taps` rows of x */
    float bias[CONV_TILE], out[CONV_TILE];
} conv_tile;

typedef struct causal_conv_tiling {
    recurrence batch;
    int64_t channels, taps;
    bool silu;
    operand tensors[TK_CAUSAL_CONV_OUT + 1];
} causal_conv_tiling;

_Static_assert(sizeof(causal_conv_tiling) <= MAX_TILING_BYTES,
               "a tiling struct must fit in a plan");

#endif
