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

static inline void write_zero_point(const call *c, int64_t row, float zero_point)
{
    const row_quant_tiling *t = tiling_of(c);
    cursor at;
    cursor_seek(&at, &t->zero_points, row);
    *(int32_t *)(c->buffers[QUANT_ZERO_POINT] + at.offset[0]) =
        (int32_t)zero_point + (t->out_dtype == TK_UINT8 ? 128 : 0);
}

#endif
