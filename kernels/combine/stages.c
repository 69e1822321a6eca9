/* combine's stage, and the table from its keys to it. */
#include "kernels/combine/combine_stages.h"
#include "kernels/vector/convert.h"

INLINE void add(tk_dtype y, float *sums, const weighted_rows *r, int64_t columns)
{
    spare room;
    EACH_STEP_ONCE(s, columns, STEP, {
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = r->continued ? widen(TK_F32, sums + s.at, k) : vf32_splat(0);
        for (int i = 0; i < r->count; i++) {
            const void *row = step_source(&room, r->rows[i], dtype_bytes(y), s);
            prefetch(TO_L2, r->next[i], s.at * dtype_bytes(y), STEP * dtype_bytes(y));
            UNROLLED
            for (int k = 0; k < 4; k++)
                v[k] = vf32_fma(vf32_splat(r->weights[i]), widen(y, row, k), v[k]);
        }
        UNROLLED
        for (int k = 0; k < 4; k++)
            vu8_store(sums + s.at, k, (vu8)v[k]);
    });
}

#define EACH_KERNEL(X) X(F32) X(F16) X(BF16)

#define STAGE(y)                                                                 \
    static void add_##y(float *sums, const weighted_rows *rows, int64_t columns) \
    {                                                                            \
        add(TK_##y, sums, rows, columns);                                        \
    }
EACH_KERNEL(STAGE)

extern const driver tk_combine_driver;
extern const float_row_stages FOR_TARGET(float_rows);

#define ROW(y)                                               \
    {KEY_FIELD(COMBINE_Y_SHIFT, TK_##y), &tk_combine_driver, \
     &(const combine_stages){&FOR_TARGET(float_rows), add_##y}},
static const kernel kernels[] = {EACH_KERNEL(ROW)};

const kernel_table FOR_TARGET(combine) = {KEY_FIELD(COMBINE_Y_SHIFT, 63), kernels,
                                          COUNT_OF(kernels)};
