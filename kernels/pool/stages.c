/* pool's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/pool/pool_stages.h"
#include "kernels/vector/convert.h"
#include "kernels/vector/sums.h"

enum { ROWS_PREFETCH_BYTES = 4096 };

/* Integers in the order of the values, with NaN on top. */
INLINE vi32 ranks_of(vf32 v)
{
    return SELECT(vi32, is_nan(v), vu32_splat(F32_NAN), ordered_bits((vi32)v));
}

INLINE void take_row(tk_dtype x, bool maximum, float *v, const void *row, float weight,
                     int64_t count)
{
    spare room;
    EACH_STEP_ONCE(s, count, STEP, {
        const void *values = step_source(&room, row, dtype_bytes(x), s);
        prefetch(TO_L2, row, s.at * dtype_bytes(x) + ROWS_PREFETCH_BYTES, STEP * dtype_bytes(x));
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 old = widen(TK_F32, v + s.at, k), value = widen(x, values, k);
            vu8_store(v + s.at, k,
                      maximum ? (vu8)ordered_bits(vi32_max(ranks_of(old), ranks_of(value)))
                              : (vu8)vf32_fma(vf32_splat(weight), value, old));
        }
    });
}

static void divide(float *v, float divisor, int64_t count)
{
    for (int64_t i = 0; i < ceil_div(count, LANES); i++)
        vu8_store(v, i, (vu8)(widen(TK_F32, v, i) / divisor));
}

static float sum_squares(const float *v, int64_t count)
{
    vf32 sums[SUM_VECTORS] = {{0}};
    for (int64_t at = 0; at < count; at += PARTIAL_SUMS) {
        UNROLLED
        for (int k = 0; k < SUM_VECTORS; k++)
            sums[k] = vf32_fma(widen(TK_F32, v + at, k), widen(TK_F32, v + at, k), sums[k]);
    }
    return sum_across(sums);
}

/* ---- One list makes both the functions and the table's rows ---- */

#define EACH_KERNEL(X) X(F32) X(F16) X(BF16)

#define STAGES(x)                                                               \
    static void add_##x(float *v, const void *row, float weight, int64_t count) \
    {                                                                           \
        take_row(TK_##x, false, v, row, weight, count);                         \
    }                                                                           \
    static void keep_larger_##x(float *v, const void *row, int64_t count)       \
    {                                                                           \
        take_row(TK_##x, true, v, row, 0, count);                               \
    }
EACH_KERNEL(STAGES)

extern const float_row_stages FOR_TARGET(float_rows);

#define ROW(x)                                                                       \
    {KEY_FIELD(POOL_X_SHIFT, TK_##x), &tk_pool_driver,                               \
     &(const pool_stages){&FOR_TARGET(float_rows), add_##x, keep_larger_##x, divide, \
                          sum_squares}},
static const kernel kernels[] = {EACH_KERNEL(ROW)};

const kernel_table FOR_TARGET(pool) = {KEY_FIELD(POOL_X_SHIFT, 63), kernels, COUNT_OF(kernels)};
