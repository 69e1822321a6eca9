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
    case 16:
        copy_each(to, to_stride, from, from_stride, 16, count);
        break;
    case 32:
        copy_each(to, to_stride, from, from_stride, 32, count);
        break;
    default:
        copy_each(to, to_stride, from, from_stride, 64, count);
    }
}

void tk_copy_grid(transposer *transpose, grid to, grid from, int64_t size, int64_t rows,
                  int64_t columns)
{
    const int64_t bytes = columns * size;
    if (to.stride == size && from.stride == size) {
        if (to.row_stride == bytes && from.row_stride == bytes)
            memcpy(to.start, from.start, (size_t)(rows * bytes));
        else if (bytes <= 64 && __builtin_popcountll((uint64_t)bytes) == 1)
            tk_copy_strided(to.start, to.row_stride, from.start, from.row_stride, bytes, rows);
        else
            for (int64_t row = 0; row < rows; row++)
                memcpy(to.start + row * to.row_stride, from.start + row * from.row_stride,
                       (size_t)bytes);
        return;
    }
    if ((to.row_stride == size && from.stride == size &&
         transpose(to.start, to.stride, from.start, from.row_stride, size, rows, columns)) ||
        (from.row_stride == size && to.stride == size &&
         transpose(to.start, to.row_stride, from.start, from.stride, size, columns, rows)))
        return;
    if (columns < 16 && rows > columns)
        for (int64_t column = 0; column < columns; column++)
            tk_copy_strided(to.start + column * to.stride, to.row_stride,
                            from.start + column * from.stride, from.row_stride, size, rows);
    else
        for (int64_t row = 0; row < rows; row++)
            tk_copy_strided(to.start + row * to.row_stride, to.stride,
                            from.start + row * from.row_stride, from.stride, size, columns);
}
