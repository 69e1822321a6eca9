/* A caller's tensor once it has been checked, with its strides in bytes. */
#ifndef TILING_BASE_VIEW_H
#define TILING_BASE_VIEW_H

#include <stdbool.h>

#include "tilekey/descriptor.h"
#include "tiling/base/dtype.h"
#include "tiling/base/error.h"
#include "tiling/base/loops.h"

/* No tensor holds or spans more bytes than this. It is beyond any address space, and leaves room
 * for planners to scale a size by a small constant without a check of their own. */
#define MAX_TENSOR_BYTES (INT64_C(1) << 56)

/* What binding needs to know of a tensor. */
typedef struct extent {
    int64_t low, high; /* its bytes lie in [low, high) from its pointer; both 0 if it has none */
    int32_t alignment;
    bool dense;                 /* every byte in between is its own */
    uint8_t first_level, depth; /* of an output that is not: its place among the plan's levels */
} extent;

typedef struct view {
    tk_dtype dtype; /* TK_NO_DTYPE if the tensor is absent */
    int rank;
    int64_t elements, bytes;
    const int64_t *shape; /* the tk_tensor's own */
    int64_t stride[TK_MAX_RANK];
} view;

/* Checks what can be checked of one tensor alone. */
tk_status tk_view_any_tensor(view *v, extent *e, const tk_tensor *tensor,
                             const tk_tensor_info *info, tk_error *error);

/* Planning runs on every decode step, so the usual tensor has a short way: one that is valid,
 * contiguous, unpacked and not empty. Returns false for any other. */
static inline bool view_plain_tensor(view *v, extent *e, const tk_tensor *tensor, uint64_t dtypes)
{
    const unsigned dtype = tensor->dtype;
    if (dtype >= DTYPE_END || !((dtypes & UNPACKED_DTYPES) >> dtype & 1) ||
        (unsigned)tensor->rank > TK_MAX_RANK)
        return false;
    const int64_t size = dtype_table[dtype].bytes;
    int64_t bytes = size, elements = 1;
    for (int64_t d = tensor->rank - 1; d >= 0; d--) {
        const int64_t length = tensor->shape[d];
        v->stride[d] = bytes;
        if (length <= 0 || __builtin_mul_overflow(bytes, length, &bytes) ||
            (tensor->strided && tensor->strides[d] != elements && length > 1))
            return false;
        elements *= length;
    }
    v->dtype = tensor->dtype;
    v->rank = tensor->rank;
    v->shape = tensor->shape;
    v->elements = elements;
    v->bytes = bytes;
    *e = (extent){0, bytes, dtype_table[dtype].alignment, true};
    return bytes <= MAX_TENSOR_BYTES;
}

static inline bool present(const view *v)
{
    return v->dtype != TK_NO_DTYPE;
}

static inline int64_t last_length(const view *v)
{
    return v->shape[v->rank - 1];
}

static inline int64_t last_stride(const view *v)
{
    return v->stride[v->rank - 1];
}

static inline bool has_shape(const view *v, int rank, const int64_t *shape)
{
    if (v->rank != rank)
        return false;
    for (int d = 0; d < rank; d++)
        if (v->shape[d] != shape[d])
            return false;
    return true;
}

/* The loops over all of a view's elements, in row-major order. */
static inline void flatten_view(loops *n, const view *v)
{
    loops_clear(n);
    for (int d = 0; d < v->rank; d++)
        loops_add(n, (loop){v->shape[d], {v->stride[d]}});
}

/* For use among the arguments of FAIL. */
#define SHAPE_OF(v) (tk_shape_phrase((v)->rank, (v)->shape).text)

#endif
