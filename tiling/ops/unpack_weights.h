/* unpack_weights's key and tiling struct. */
#ifndef TILING_OPS_UNPACK_WEIGHTS_H
#define TILING_OPS_UNPACK_WEIGHTS_H

#include "tilekey/unpack_weights.h"
#include "tiling/shared/packed_weights.h"

enum {
    UNPACK_LAYOUT_SHIFT = KEY_FIELDS_SHIFT,
    UNPACK_OUT_SHIFT = UNPACK_LAYOUT_SHIFT + 6,
    UNPACK_GATHERS_SHIFT = UNPACK_OUT_SHIFT + 6
};

/* The tensors that the loops over rows walk. */
enum { UNPACK_AT_OUT, UNPACK_AT_ROWS };

typedef struct unpack_tiling {
    packed_shape w;
    loops rows;
    tk_dtype index_dtype; /* TK_NO_DTYPE if all the rows are wanted */
    tk_dtype out_dtype;
    int64_t out_stride; /* along a row */
    float scale;
} unpack_tiling;

_Static_assert(sizeof(unpack_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
