/* The loop over rows that the quantising and dequantising stages share. */
#ifndef KERNELS_SHARED_SCALED_ROWS_ROW_LOOP_H
#define KERNELS_SHARED_SCALED_ROWS_ROW_LOOP_H

#include "kernels/shared/scaled_rows/feeder.h"
#include "kernels/vector/float8.h"

extern const affine_tools FOR_TARGET(affine_tools);

/* Runs the body for each step of each row, with `source`, `scales` and `zero_points` readable as
 * whole vectors, and `target` the start of the row. */
#define EACH_AFFINE_STEP(run, source_bytes, target_bytes, with_zero_points, ...)                 \
    do {                                                                                         \
        spare room[3];                                                                           \
        const bool streaming =                                                                   \
            (run).streaming &&                                                                   \
            whole_lines((run).target, (run).target_step | (run).count * (target_bytes));         \
        for (int64_t row = 0; row < (run).rows; row++) {                                         \
            const char *source_row = (run).source + row * (run).source_step;                     \
            char *target = (run).target + row * (run).target_step;                               \
            const int64_t own = row * (run).factor_step;                                         \
            const void *soon = (const void *)((run).soon + (uintptr_t)(row * (run).soon_step));  \
            EACH_STEP(s, (run).count, STEP, {                                                    \
                const void *source = step_source(&room[0], source_row, source_bytes, s);         \
                const void *scales =                                                             \
                    step_factors(&room[1], (factors){(run).scales + own, (run).wrap}, s);        \
                const void *zero_points =                                                        \
                    (with_zero_points)                                                           \
                        ? step_factors(&room[2], (factors){(run).zero_points + own, (run).wrap}, \
                                       s)                                                        \
                        : NULL;                                                                  \
                prefetch(soon, s.at *(source_bytes), STEP *(source_bytes));                      \
                __VA_ARGS__                                                                      \
            });                                                                                  \
        }                                                                                        \
    } while (0)

#endif
