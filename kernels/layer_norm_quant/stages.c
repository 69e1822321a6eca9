/* layer_norm_quant's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/layer_norm_quant/layer_norm_stages.h"
#include "kernels/shared/norm/start.h"
#include "kernels/shared/row_quant/readers.h"

static float start(float *v, const norm_input *in, float sums[NORM_SUMS])
{
    return start_any(VALUES, v, in, sums);
}

/* A pass of its own, since mean(v * v) - mean(v)^2 cancels where the mean is large. */
static float centre(float *v, float mean, int64_t count)
{
    vf32 sums[VECTORS] = {{0}};
    EACH_STEP_ONCE(s, count, STEP, {
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 d = without_padding(widen(TK_F32, v + s.at, k) - mean, s, k);
            sums[sum_number(s, k)] = vf32_fma(d, d, sums[sum_number(s, k)]);
            vu8_store(v + s.at, k, (vu8)d);
        }
    });
    return total_of(sums);
}

/* Padding gives 0, unless the factor is not finite, and then no other value is. */
INLINE int32_t weigh(tk_dtype dtype, float *d, float factor, affine by, int64_t count,
                     next_row next)
{
    vi32 absmax = {0};
    spare room[2];
    EACH_STEP_ONCE(s, count, STEP, {
        const void *weight =
            by.weight ? step_source(&room[0], by.weight, dtype_bytes(dtype), s) : NULL;
        const void *bias = by.bias ? step_source(&room[1], by.bias, dtype_bytes(dtype), s) : NULL;
        prefetch_next(next, s);
        UNROLLED
        for (int k = 0; k < 4; k++) {
            vf32 t = widen(TK_F32, d + s.at, k) * factor;
            if (by.weight)
                t *= widen(dtype, weight, k);
            if (by.bias)
                t += widen(dtype, bias, k);
            absmax = vi32_max(absmax, magnitude_bits(t));
            vu8_store(d + s.at, k, (vu8)t);
        }
    });
    return vi32_max_across(absmax);
}

/* ---- One list makes both the functions and the table's rows ---- */

READER(plain, F32, NO_GATE, ALONE, false)
READER(smoothed, F32, NO_GATE, ALONE, true)

#define STAGE(weight, unused)                                                                      \
    static int32_t weigh_##weight(float *d, float factor, affine by, int64_t count, next_row next) \
    {                                                                                              \
        return weigh(TK_##weight, d, factor, by, count, next);                                     \
    }
EACH_SOURCE(STAGE, 0)

extern const float_row_stages FOR_TARGET(float_rows);

#define ROW(weight, unused)                                                               \
    {KEY_FIELD(NORM_WEIGHT_SHIFT, TK_##weight), &tk_layer_norm_quant_driver,              \
     &(const layer_norm_stages){{{{plain, smoothed}, NULL, &FOR_TARGET(writers)}, start}, \
                                &FOR_TARGET(float_rows),                                  \
                                centre,                                                   \
                                weigh_##weight}},
static const kernel kernels[] = {EACH_SOURCE(ROW, 0)};

const kernel_table FOR_TARGET(layer_norm_quant) = {KEY_FIELD(NORM_WEIGHT_SHIFT, 3), kernels,
                                                   COUNT_OF(kernels)};
