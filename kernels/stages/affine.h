/* The loop over rows that the quantising and dequantising stages share. */
#ifndef KERNELS_STAGES_AFFINE_H
#define KERNELS_STAGES_AFFINE_H

#include "kernels/affine.h"
#include "kernels/stages/float8.h"

enum { SOURCE_PREFETCH_BYTES = 1024 };

/* Runs the body for each step of each row, with `source`, `scales` and `zero_points` readable as
 * whole vectors, and `target` the start of the row. */
#define EACH_AFFINE_STEP(run, source_bytes, target_bytes, with_zero_points, ...)                \
    do {                                                                                        \
        spare room[3];                                                                          \
        const bool streaming =                                                                  \
            (run).streaming &&                                                                  \
            whole_lines((run).target, (run).target_step | (run).count * (target_bytes));        \
        for (int64_t row = 0; row < (run).rows; row++) {                                        \
            const char *source_row = (run).source + row * (run).source_step;                    \
            char *target = (run).target + row * (run).target_step;                              \
            EACH_STEP(s, (run).count, STEP, {                                                   \
                const void *source = step_source(&room[0], source_row, source_bytes, s);        \
                const void *scales = step_source(&room[1], (run).scales, 4, s);                 \
                const void *zero_points =                                                       \
                    (with_zero_points) ? step_source(&room[2], (run).zero_points, 4, s) : NULL; \
                prefetch(source, SOURCE_PREFETCH_BYTES, STEP *(source_bytes));                  \
                __VA_ARGS__                                                                     \
            });                                                                                 \
        }                                                                                       \
    } while (0)

static void widen_factors(float *to, const void *from, tk_dtype dtype, int64_t count)
{
    spare room;
    if (dtype == TK_BF16)
        EACH_STEP(s, count, LANES, {
            const vu8 v = (vu8)widen(TK_BF16, step_source(&room, from, 2, s), 0);
            step_write(to, &v, 4, s, false);
        });
    else
        EACH_STEP(s, count, LANES, {
            const vu8 v = (vu8) __builtin_convertvector(
                (vi32)vu8_load(step_source(&room, from, 4, s), 0), vf32);
            step_write(to, &v, 4, s, false);
        });
}

#endif
