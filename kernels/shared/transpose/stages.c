/* Transposing elements of 1 to 8 bytes, in squares of 16 bytes a side. */
#include "kernels/shared/strided_copy.h"
#include "kernels/vector/loop.h"

enum { GROUP = 16, GROUPS = VECTOR_BYTES / GROUP };

/* Turns the square that each group of GROUP / size vectors holds. Perfect shuffles bring each byte
 * to its vector, and leave those of one element apart. */
INLINE void turn_squares(int size, vu8 v[GROUP])
{
    static const uint8_t rejoined[][GROUP] = {
        {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15},
        {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15},
        {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15}};
    const int side = GROUP / size;
    UNROLLED
    for (int round = 0; round < __builtin_ctz(side); round++) {
        vu8 next[GROUP];
        UNROLLED
        for (int i = 0; i < side / 2; i++) {
            next[2 * i] = vu8_zip_low(v[i], v[i + side / 2]);
            next[2 * i + 1] = vu8_zip_high(v[i], v[i + side / 2]);
        }
        UNROLLED
        for (int i = 0; i < side; i++)
            v[i] = next[i];
    }
    if (size == 1)
        return;
    UNROLLED
    for (int i = 0; i < side; i++)
        v[i] = vu8_shuffle(v[i], vu8_load_groups(rejoined[size / 4]));
}

/* Reads whole vectors, and writes groups. */
INLINE void turn_wide(int size, char *to, int64_t to_stride, const char *from, int64_t from_stride)
{
    enum { ROWS_AHEAD = 32 }; /* into L2, since rows 4 KiB apart share one set of L1 */
    const int side = GROUP / size;
    vu8 v[GROUP];
    UNROLLED
    for (int i = 0; i < side; i++) {
        v[i] = vu8_load(from + i * from_stride, 0);
        prefetch(TO_L2, from + i * from_stride, ROWS_AHEAD * from_stride, 1);
    }
    turn_squares(size, v);
    UNROLLED
    for (int i = 0; i < side; i++) {
        UNROLLED
        for (int g = 0; g < GROUPS; g++)
            vu8_store_group(to + (g * side + i) * to_stride, v[i], g);
    }
}

/* Reads groups, and writes whole vectors. */
INLINE void turn_tall(int size, char *to, int64_t to_stride, const char *from, int64_t from_stride)
{
    const int side = GROUP / size;
    vu8 v[GROUP];
    UNROLLED
    for (int i = 0; i < side; i++)
        v[i] = vu8_load_each_group(from + i * from_stride, side * from_stride);
    turn_squares(size, v);
    UNROLLED
    for (int i = 0; i < side; i++)
        vu8_store(to + i * to_stride, 0, v[i]);
}

/* The side whose rows are further apart is gone through once, in whole vectors. As with steps, the
 * last piece in each direction moves back over the one before it. */
INLINE bool transpose_as(int size, char *to, int64_t to_stride, const char *from,
                         int64_t from_stride, int64_t rows, int64_t columns)
{
    const int64_t side = GROUP / size, length = VECTOR_BYTES / size;
    if (min64(rows, columns) < side || max64(rows, columns) < length)
        return false;
    if (columns < length || (rows >= length && to_stride >= from_stride)) {
        for (int64_t c = 0; c < columns; c += side)
            for (int64_t r = 0; r < rows; r += length) {
                const int64_t row = min64(r, rows - length), column = min64(c, columns - side);
                turn_tall(size, to + column * to_stride + row * size, to_stride,
                          from + row * from_stride + column * size, from_stride);
            }
    } else {
        for (int64_t r = 0; r < rows; r += side)
            for (int64_t c = 0; c < columns; c += length) {
                const int64_t row = min64(r, rows - side), column = min64(c, columns - length);
                turn_wide(size, to + column * to_stride + row * size, to_stride,
                          from + row * from_stride + column * size, from_stride);
            }
    }
    return true;
}

bool FOR_TARGET(transpose)(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                           int64_t size, int64_t rows, int64_t columns)
{
    return size == 1   ? transpose_as(1, to, to_stride, from, from_stride, rows, columns)
           : size == 2 ? transpose_as(2, to, to_stride, from, from_stride, rows, columns)
           : size == 4
               ? transpose_as(4, to, to_stride, from, from_stride, rows, columns)
               : size == 8 && transpose_as(8, to, to_stride, from, from_stride, rows, columns);
}
