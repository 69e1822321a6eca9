/* pool's key and tiling struct. */
#ifndef TILING_OPS_POOL_H
#define TILING_OPS_POOL_H

#include "tilekey/pool.h"
#include "tiling/planner/operator.h"
#include "tiling/shared/operand.h"

enum { POOL_X_SHIFT = KEY_FIELDS_SHIFT, POOL_MODE_SHIFT = POOL_X_SHIFT + 6 };
enum { POOL_PADDING = 64 }; /* a worker's row is whole steps on every target */

typedef struct pool_tiling {
    int64_t tokens, sequences, columns, skip;
    tk_pooling mode;
    bool normalize;
    int64_t row_bytes; /* each worker's row of f32, in the workspace */
    operand tensors[TK_POOL_OUT + 1];
} pool_tiling;

_Static_assert(sizeof(pool_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
