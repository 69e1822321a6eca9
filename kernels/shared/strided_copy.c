#include "kernels/shared/strided_copy.h"

#include <string.h>

static inline __attribute__((always_inline)) void copy_each(char *to, int64_t to_step,
                                                            const char *from, int64_t from_step,
                                                            size_t size, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

void tk_copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t size,
                     int64_t count)
{
    switch (size) {
    case 1:
        copy_each(to, to_step, from, from_step, 1, count);
        break;
    case 2:
        copy_each(to, to_step, from, from_step, 2, count);
        break;
    case 4:
        copy_each(to, to_step, from, from_step, 4, count);
        break;
    case 8:
        copy_each(to, to_step, from, from_step, 8, count);
        break;
    default:
        copy_each(to, to_step, from, from_step, 16, count);
    }
}
