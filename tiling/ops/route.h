/* route's key and tiling struct. */
#ifndef TILING_OPS_ROUTE_H
#define TILING_OPS_ROUTE_H

#include "tilekey/route.h"
#include "tiling/planner/operator.h"
#include "tiling/shared/operand.h"

enum {
    ROUTE_LOGITS_SHIFT = KEY_FIELDS_SHIFT,
    ROUTE_OVER_ALL_SHIFT = ROUTE_LOGITS_SHIFT + 6,
    ROUTE_GIVEN_SHIFT
};
enum { MAX_EXPERTS = 2048 };

typedef struct route_tiling {
    int64_t tokens, experts, top_k;
    int64_t count_bytes; /* the workspace has a count for each expert from each block */
    bool over_all;
    operand tensors[TK_ROUTE_GROUP_INDEX + 1];
} route_tiling;

_Static_assert(sizeof(route_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
