/* Stages take contiguous runs. A strided one goes through a tile on the stack. */
#ifndef KERNELS_SHARED_STRIDED_COPY_H
#define KERNELS_SHARED_STRIDED_COPY_H

#include "kernels/kernel.h"
#include "tiling/shared/copy_tile.h"

typedef struct copy_tile {
    _Alignas(CACHE_LINE) char bytes[COPY_TILE_BYTES];
} copy_tile;

/* Copies `count` elements of `size` bytes, a power of two up to 64. The strides are in bytes. */
void tk_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t size, int64_t count);

/* A matrix of elements, with its strides in bytes. */
typedef struct grid {
    char *start;
    int64_t row_stride, stride;
} grid;

/* A stage that copies `rows` runs of `columns` elements to `columns` runs of `rows`, or returns
 * false if there are too few of either. */
typedef bool transposer(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                        int64_t size, int64_t rows, int64_t columns);

#ifdef TARGET
transposer FOR_TARGET(transpose);
#endif

/* Copies a matrix in the quickest way that its strides allow. */
void tk_copy_grid(transposer *transpose, grid to, grid from, int64_t size, int64_t rows,
                  int64_t columns);

/* Where a stage can read a run. */
static inline const void *copy_in(copy_tile *tile, const char *run, int64_t stride, int64_t size,
                                  int64_t count)
{
    if (stride == size)
        return run;
    tk_copy_strided(tile->bytes, size, run, stride, size, count);
    return tile->bytes;
}

/* Where a stage can write a run. copy_out then takes it to its place. */
static inline void *copy_dst(copy_tile *tile, char *run, int64_t stride, int64_t size)
{
    return stride == size ? run : tile->bytes;
}

static inline void copy_out(const copy_tile *tile, char *run, int64_t stride, int64_t size,
                            int64_t count)
{
    if (stride != size)
        tk_copy_strided(run, stride, tile->bytes, size, size, count);
}

#endif
