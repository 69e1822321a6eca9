/* Stages take contiguous runs. A strided one goes through a tile on the stack. */
#ifndef KERNELS_SHARED_STRIDED_COPY_H
#define KERNELS_SHARED_STRIDED_COPY_H

#include "tiling/base/partition.h"
#include "tiling/shared/copy_tile.h"

typedef struct copy_tile {
    _Alignas(CACHE_LINE) char bytes[COPY_TILE_BYTES];
} copy_tile;

/* Copies `count` elements of `size` bytes, a power of two up to 16. The strides are in bytes. */
void tk_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t size, int64_t count);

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
