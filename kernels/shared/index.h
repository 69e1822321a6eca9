/* Reading tensors of indices. */
#ifndef KERNELS_SHARED_INDEX_H
#define KERNELS_SHARED_INDEX_H

#include "tiling/base/loops.h"

/* An element of a tensor of int32 or int64. */
static inline int64_t read_index(const char *at, tk_dtype dtype)
{
    return dtype == TK_INT32 ? *(const int32_t *)at : *(const int64_t *)at;
}

/* Checks an argument named `rows`, which is `tensor` of the loops, against the rows of `owner`. An
 * absent one has TK_NO_DTYPE. */
tk_status tk_check_row_numbers(const char *numbers, tk_dtype dtype, const loops *walk, int tensor,
                               const char *owner, int64_t rows, tk_error *error);

#endif
