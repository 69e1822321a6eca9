#include "kernels/shared/strided_copy.h"

#include <string.h>

static inline __attribute__((always_inline)) void copy_each(char *to, int64_t to_stride,
                                                            const char *from, int64_t from_stride,
                                                            size_t size, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, size);
}

void tk_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t size, int64_t count)
{
    switch (size) {
    case 1:
        copy_each(to, to_stride, from, from_stride, 1, count);
        break;
    case 2:
        copy_each(to, to_stride, from, from_stride, 2, count);
        break;
    case 4:
        copy_each(to, to_stride, from, from_stride, 4, count);
        break;
    case 8:
        copy_each(to, to_stride, from, from_stride, 8, count);
        break;
    default:
        copy_each(to, to_stride, from, from_stride, 16, count);
    }
}
