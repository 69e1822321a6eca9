/* rms_norm_quant's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/rms_norm_quant/norm_stages.h"
#include "kernels/shared/row_quant/readers.h"
#include "kernels/vector/sums.h"

INLINE void prefetch_next(next_row next, step s)
{
    prefetch(TO_L2, (const void *)next.at, s.at * next.size, 2 * STEP);
    if (next.size == 4)
        prefetch(TO_L2, (const void *)next.at, s.at * 4 + 2 * STEP, 2 * STEP);
}

INLINE float start_as(tk_dtype x, tk_dtype residual, float *v, norm_input in, float *kept)
{
    enum { VECTORS = SQUARE_SUMS / LANES };
    vf32 sums[VECTORS];
    UNROLLED
    for (int k = 0; k < VECTORS; k++)
        sums[k] = in.continued ? widen(TK_F32, kept, k) : vf32_splat(0);
    spare room[2];
    EACH_STEP_ONCE(s, in.count, STEP, {
        const void *added = step_source(&room[0], in.x, dtype_bytes(x), s);
        prefetch_next(in.next, s);
        vf32 values[4];
        vu8 stored[4];
        if (residual) {
            const void *old = step_source(&room[1], in.residual, dtype_bytes(residual), s);
            UNROLLED
            for (int k = 0; k < 4; k++)
                values[k] = widen(residual, old, k) + widen(x, added, k);
            narrow(residual, values, stored);
            step_write(in.residual, stored, dtype_bytes(residual), s, false);
        }
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 value = residual ? widen(residual, stored, k) : widen(x, added, k);
            vf32 *sum = &sums[(uint64_t)s.at / STEP % (VECTORS / 4) * 4 + (uint64_t)k];
            *sum = vf32_fma(value, value, *sum);
            vu8_store(v + s.at, k, (vu8)value);
        }
    });
    UNROLLED
    for (int k = 0; k < VECTORS; k++)
        vu8_store(kept, k, (vu8)sums[k]);
    UNROLLED
    for (int k = 0; k < SUM_VECTORS; k++)
        sums[k] = (sums[k] + sums[k + SUM_VECTORS]) +
                  (sums[k + 2 * SUM_VECTORS] + sums[k + 3 * SUM_VECTORS]);
    return sum_across(sums);
}

INLINE float start_from(tk_dtype x, float *v, const norm_input *in, float *sums)
{
    return in->residual_dtype == TK_F32    ? start_as(x, TK_F32, v, *in, sums)
           : in->residual_dtype == TK_F16  ? start_as(x, TK_F16, v, *in, sums)
           : in->residual_dtype == TK_BF16 ? start_as(x, TK_BF16, v, *in, sums)
                                           : start_as(x, TK_NO_DTYPE, v, *in, sums);
}

static float start(float *v, const norm_input *in, float sums[SQUARE_SUMS])
{
    return in->x_dtype == TK_F32   ? start_from(TK_F32, v, in, sums)
           : in->x_dtype == TK_F16 ? start_from(TK_F16, v, in, sums)
                                   : start_from(TK_BF16, v, in, sums);
}

/* Padding gives 0, unless the factor or the offset is not finite, and then no other value is. */
INLINE int32_t weigh(tk_dtype dtype, float *v, float factor, const void *weight, float offset,
                     int64_t count, next_row next)
{
    vi32 absmax = {0};
    spare room;
    EACH_STEP_ONCE(s, count, STEP, {
        const void *weights = step_source(&room, weight, dtype_bytes(dtype), s);
        prefetch_next(next, s);
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 t =
                widen(TK_F32, v + s.at, k) * factor * (widen(dtype, weights, k) + offset);
            absmax = vi32_max(absmax, magnitude_bits(t));
            vu8_store(v + s.at, k, (vu8)t);
        }
    });
    return vi32_max_across(absmax);
}

/* ---- One list makes both the functions and the table's rows ---- */

READER(plain, F32, NO_GATE, APART, false)
READER(smoothed, F32, NO_GATE, APART, true)

#define STAGE(weight, unused)                                                                \
    static int32_t weigh_##weight(float *v, float factor, const void *weights, float offset, \
                                  int64_t count, next_row next)                              \
    {                                                                                        \
        return weigh(TK_##weight, v, factor, weights, offset, count, next);                  \
    }
EACH_SOURCE(STAGE, 0)

#define ROW(weight, unused)                                                \
    {KEY_FIELD(NORM_WEIGHT_SHIFT, TK_##weight), &tk_rms_norm_quant_driver, \
     &(const norm_stages){                                                 \
         {{plain, smoothed}, NULL, &FOR_TARGET(writers)}, start, weigh_##weight}},
static const kernel kernels[] = {EACH_SOURCE(ROW, 0)};

const kernel_table FOR_TARGET(rms_norm_quant) = {KEY_FIELD(NORM_WEIGHT_SHIFT, 3), kernels,
                                                 COUNT_OF(kernels)};
