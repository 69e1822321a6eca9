/* rms_norm_quant's stages, and the table from its keys to them. */
#include "kernels/rms_norm_quant/norm_stages.h"
#include "kernels/shared/row_quant/readers.h"
#include "kernels/vector/sums.h"

INLINE void prefetch_next(next_row next, step s)
{
    prefetch((const void *)next.at, s.at * next.size, 2 * STEP);
    if (next.size == 4)
        prefetch((const void *)next.at, s.at * 4 + 2 * STEP, 2 * STEP);
}

INLINE void add_as(tk_dtype dtype, float *v, void *residual, int64_t count, next_row next)
{
    spare room;
    EACH_STEP_ONCE(s, count, STEP, {
        const void *old = step_source(&room, residual, dtype_bytes(dtype), s);
        prefetch_next(next, s);
        vf32 sums[4];
        vu8 stored[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            sums[k] = widen(dtype, old, k) + widen(TK_F32, v + s.at, k);
        narrow(dtype, sums, stored);
        step_write(residual, stored, dtype_bytes(dtype), s, false);
        UNROLLED
        for (int k = 0; k < 4; k++)
            vu8_store(v + s.at, k, (vu8)widen(dtype, stored, k));
    });
}

static void add(float *v, void *residual, tk_dtype dtype, int64_t count, next_row next)
{
    if (dtype == TK_F32)
        add_as(TK_F32, v, residual, count, next);
    else if (dtype == TK_F16)
        add_as(TK_F16, v, residual, count, next);
    else
        add_as(TK_BF16, v, residual, count, next);
}

static float sum_squares(const float *v, int64_t count)
{
    vf32 sums[SQUARE_SUMS / LANES] = {{0}};
    for (int64_t at = 0; at < count; at += SQUARE_SUMS) {
        UNROLLED
        for (int k = 0; k < COUNT_OF(sums); k++)
            sums[k] = vf32_fma(widen(TK_F32, v + at, k), widen(TK_F32, v + at, k), sums[k]);
    }
    UNROLLED
    for (int k = 0; k < SUM_VECTORS; k++)
        sums[k] = (sums[k] + sums[k + SUM_VECTORS]) +
                  (sums[k + 2 * SUM_VECTORS] + sums[k + 3 * SUM_VECTORS]);
    return sum_across(sums);
}

INLINE void weigh(tk_dtype dtype, float *v, float factor, const void *weight, float offset,
                  int64_t count, next_row next)
{
    spare room;
    EACH_STEP_ONCE(s, count, STEP, {
        const void *weights = step_source(&room, weight, dtype_bytes(dtype), s);
        prefetch_next(next, s);
        UNROLLED
        for (int k = 0; k < 4; k++)
            vu8_store(
                v + s.at, k,
                (vu8)(widen(TK_F32, v + s.at, k) * factor * (widen(dtype, weights, k) + offset)));
    });
}

/* ---- One list makes both the functions and the table's rows ---- */

READER(plain, F32, NO_GATE, APART, false)
READER(smoothed, F32, NO_GATE, APART, true)

#define STAGE(weight, unused)                                                             \
    static void weigh_##weight(float *v, float factor, const void *weights, float offset, \
                               int64_t count, next_row next)                              \
    {                                                                                     \
        weigh(TK_##weight, v, factor, weights, offset, count, next);                      \
    }
EACH_SOURCE(STAGE, 0)

extern const float_row_stages FOR_TARGET(float_rows);

#define ROW(weight, unused)                                                                  \
    {KEY_FIELD(NORM_WEIGHT_SHIFT, TK_##weight), &tk_quantize_driver,                         \
     &(const norm_stages){{{plain, smoothed}, NULL, &FOR_TARGET(writers), tk_normalise_row}, \
                          &FOR_TARGET(float_rows),                                           \
                          add,                                                               \
                          sum_squares,                                                       \
                          weigh_##weight}},
static const kernel kernels[] = {EACH_SOURCE(ROW, 0)};

const kernel_table FOR_TARGET(rms_norm_quant) = {KEY_FIELD(NORM_WEIGHT_SHIFT, 3), kernels,
                                                 COUNT_OF(kernels)};
