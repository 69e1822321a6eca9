/* gated_delta's key and tiling struct. */
#ifndef TILING_OPS_GATED_DELTA_H
#define TILING_OPS_GATED_DELTA_H

#include "tilekey/gated_delta.h"
#include "tiling/shared/recurrence.h"

enum { DELTA_V_SHIFT = KEY_FIELDS_SHIFT, DELTA_GATES_SHIFT = DELTA_V_SHIFT + 6 };
enum { DELTA_HEADS, DELTA_BANDS }; /* the splits */

enum {
    DELTA_BAND = 16,  /* rows of a state: whole vectors of results on every target */
    DELTA_CHUNK = 16, /* tokens that are converted together, and that pass over a band in L1 */
    DELTA_MAX_CHANNELS = 512,
};

typedef struct gated_delta_tiling {
    recurrence batch;
    int64_t heads, key_heads, key_channels, value_channels;
    float scale, norm_eps;
    bool normalize, tiled_heads;
    int64_t chunk_bytes; /* each worker's q, k, v and out for a chunk, in the workspace */
    operand tensors[TK_GATED_DELTA_OUT + 1];
} gated_delta_tiling;

_Static_assert(sizeof(gated_delta_tiling) <= MAX_TILING_BYTES,
               "a tiling struct must fit in a plan");

#endif
