/* combine's key and tiling struct. */
#ifndef TILING_OPS_COMBINE_H
#define TILING_OPS_COMBINE_H

#include "tilekey/combine.h"
#include "tiling/planner/operator.h"
#include "tiling/shared/operand.h"

enum { COMBINE_TOKENS, COMBINE_COLUMNS };
enum { COMBINE_Y_SHIFT = KEY_FIELDS_SHIFT, COMBINE_OUT_SHIFT = COMBINE_Y_SHIFT + 6 };
enum { COMBINE_STRIP = 64 }; /* blocks share a row in strips of this many columns */

typedef struct combine_tiling {
    int64_t tokens, top_k, rows, columns;
    operand tensors[TK_COMBINE_OUT + 1];
} combine_tiling;

_Static_assert(sizeof(combine_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
