/* rope's key and tiling struct. */
#ifndef TILING_OPS_ROPE_H
#define TILING_OPS_ROPE_H

#include "tilekey/rope.h"
#include "tiling/planner/operator.h"
#include "tiling/shared/operand.h"

enum { ROPE_X_SHIFT = KEY_FIELDS_SHIFT, ROPE_INTERLEAVED_SHIFT = ROPE_X_SHIFT + 6 };

#define ROPE_KEY(x, interleaved) \
    (KEY_FIELD(ROPE_X_SHIFT, x) | KEY_FIELD(ROPE_INTERLEAVED_SHIFT, interleaved))

typedef struct rope_tiling {
    int64_t tokens, heads, channels, pairs, positions;
    bool interleaved, contiguous, streaming;
    operand tensors[TK_ROPE_OUT + 1];
} rope_tiling;

_Static_assert(sizeof(rope_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
