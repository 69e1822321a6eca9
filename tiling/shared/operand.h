/* A tensor of rank 4 or less, as a tiling struct keeps it. */
#ifndef TILING_SHARED_OPERAND_H
#define TILING_SHARED_OPERAND_H

#include "tiling/base/partition.h"
#include "tiling/base/view.h"

typedef struct operand {
    tk_dtype dtype;    /* TK_NO_DTYPE if it is absent */
    int64_t stride[4]; /* in bytes; 0 along a dimension of length 1, so that it broadcasts */
} operand;

static inline operand operand_of(const view *v)
{
    operand o = {v->dtype};
    for (int d = 0; d < v->rank && d < COUNT_OF(o.stride); d++)
        o.stride[d] = v->shape[d] > 1 ? v->stride[d] : 0;
    return o;
}

/* Whether one tensor may be both of these. */
static inline bool laid_out_alike(const view *a, const view *b)
{
    bool alike = a->dtype == b->dtype;
    for (int d = 0; d < a->rank; d++)
        alike &= a->shape[d] == 1 || a->stride[d] == b->stride[d];
    return alike;
}

#endif
