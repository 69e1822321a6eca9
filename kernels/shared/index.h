/* Reading tensors of indices. */
#ifndef KERNELS_SHARED_INDEX_H
#define KERNELS_SHARED_INDEX_H

#include "tiling/shared/operand.h"

/* An element of a tensor of int32 or int64. */
static inline int64_t read_index(const char *at, tk_dtype dtype)
{
    return dtype == TK_INT32 ? *(const int32_t *)at : *(const int64_t *)at;
}

/* In bytes, along the first two dimensions. */
static inline int64_t offset_at(const operand *o, int64_t i, int64_t j)
{
    return i * o->stride[0] + j * o->stride[1];
}

static inline int64_t index_at(const char *start, const operand *o, int64_t i, int64_t j)
{
    return read_index(start + offset_at(o, i, j), o->dtype);
}

/* Refuses an element of a matrix of indices that is not below `limit`, which counts `what`. Each
 * row is a token. */
tk_status tk_check_index_matrix(const char *start, const operand *o, const char *name, int64_t rows,
                                int64_t columns, int64_t limit, const char *what, tk_error *error);

/* Checks an argument named `rows`, which is `tensor` of the loops, against the rows of `owner`. An
 * absent one has TK_NO_DTYPE. */
tk_status tk_check_row_numbers(const char *numbers, tk_dtype dtype, const loops *walk, int tensor,
                               const char *owner, int64_t rows, tk_error *error);

#endif
