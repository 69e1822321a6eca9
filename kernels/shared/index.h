/* Reading tensors of indices. */
#ifndef KERNELS_SHARED_INDEX_H
#define KERNELS_SHARED_INDEX_H

#include "tilekey/core.h"

/* An element of a tensor of int32 or int64. */
static inline int64_t read_index(const char *at, tk_dtype dtype)
{
    return dtype == TK_INT32 ? *(const int32_t *)at : *(const int64_t *)at;
}

#endif
