/* The loop over rows that the quantising and dequantising stages share. */
#ifndef KERNELS_SHARED_SCALED_ROWS_ROW_LOOP_H
#define KERNELS_SHARED_SCALED_ROWS_ROW_LOOP_H

#include "kernels/shared/scaled_rows/feeder.h"
#include "kernels/vector/float8.h"

extern const scaled_rows_tools FOR_TARGET(scaled_rows_tools);

/* Runs the body for each step of each row, with `src`, `scales` and `zero_points` readable as
 * whole vectors, and `dst` the start of the row. */
#define EACH_SCALED_STEP(run, src_bytes, dst_bytes, with_zero_points, ...)                       \
    do {                                                                                         \
        spare room[3];                                                                           \
        const bool streaming =                                                                   \
            (run).streaming &&                                                                   \
            whole_lines((run).dst, (run).dst_stride | (run).count * (dst_bytes));                \
        for (int64_t row = 0; row < (run).rows; row++) {                                         \
            const char *src_row = (run).src + row * (run).src_stride;                            \
            char *dst = (run).dst + row * (run).dst_stride;                                      \
            const int64_t own = row * (run).factor_stride;                                       \
            const void *prefetch_at =                                                            \
                (const void *)((run).prefetch_at + (uintptr_t)(row * (run).prefetch_stride));    \
            EACH_STEP(s, (run).count, STEP, {                                                    \
                const void *src = step_source(&room[0], src_row, src_bytes, s);                  \
                const void *scales =                                                             \
                    step_factors(&room[1], (factors){(run).scales + own, (run).wrap}, s);        \
                const void *zero_points =                                                        \
                    (with_zero_points)                                                           \
                        ? step_factors(&room[2], (factors){(run).zero_points + own, (run).wrap}, \
                                       s)                                                        \
                        : NULL;                                                                  \
                prefetch(TO_L2, prefetch_at, s.at *(src_bytes), STEP *(src_bytes));              \
                __VA_ARGS__                                                                      \
            });                                                                                  \
        }                                                                                        \
    } while (0)

#endif
