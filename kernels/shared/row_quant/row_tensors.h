/* Where a row of the quantiser finds its factors, and leaves its zero point. */
#ifndef KERNELS_SHARED_ROW_QUANT_ROW_TENSORS_H
#define KERNELS_SHARED_ROW_QUANT_ROW_TENSORS_H

#include "kernels/shared/groups.h"
#include "tiling/shared/row_quant.h"

/* NULL if the group has none. */
static inline const char *group_factors(const call *c, group_cursor at, int which,
                                        const factor_layout *layout)
{
    const row_quant_tiling *t = tiling_of(c);
    if (!layout->given || at.group == t->groups.count)
        return NULL;
    return c->buffers[which] + at.group * layout->group_stride;
}

static inline void write_zero_points(const call *c, int64_t first, const float *values,
                                     int64_t rows)
{
    const row_quant_tiling *t = tiling_of(c);
    const int64_t stride = loops_inner(&t->zero_points).stride[0];
    const int32_t excess = t->out_dtype == TK_UINT8 ? 128 : 0;
    cursor at;
    cursor_seek(&at, &t->zero_points, first);
    for (int64_t n; rows > 0; rows -= n, values += n, cursor_advance(&at, &t->zero_points, n)) {
        char *to = c->buffers[QUANT_ZERO_POINT] + at.offset[0];
        n = min64(rows, cursor_run(&at, &t->zero_points));
        for (int64_t i = 0; i < n; i++)
            *(int32_t *)(to + i * stride) = (int32_t)values[i] + excess;
    }
}

#endif
