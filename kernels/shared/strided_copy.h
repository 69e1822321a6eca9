/* Stages take contiguous runs. A strided one goes through a tile on the stack. */
#ifndef KERNELS_SHARED_STRIDED_COPY_H
#define KERNELS_SHARED_STRIDED_COPY_H

#include "tiling/planner/operator.h"

typedef struct staging {
    _Alignas(CACHE_LINE) char bytes[STAGING_BYTES];
} staging;

/* Copies `count` elements of `size` bytes, a power of two up to 16. The steps are in bytes. */
void tk_copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t size,
                     int64_t count);

/* Where a stage can read a run. */
static inline const void *stage_in(staging *tile, const char *run, int64_t step, int64_t size,
                                   int64_t count)
{
    if (step == size)
        return run;
    tk_copy_strided(tile->bytes, size, run, step, size, count);
    return tile->bytes;
}

/* Where a stage can write a run. stage_out then takes it to its place. */
static inline void *stage_target(staging *tile, char *run, int64_t step, int64_t size)
{
    return step == size ? run : tile->bytes;
}

static inline void stage_out(const staging *tile, char *run, int64_t step, int64_t size,
                             int64_t count)
{
    if (step != size)
        tk_copy_strided(run, step, tile->bytes, size, size, count);
}

#endif
