/* rms_norm_quant's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/rms_norm_quant/rms_norm_stages.h"
#include "kernels/shared/norm/start.h"
#include "kernels/shared/row_quant/readers.h"

static float start(float *v, const norm_input *in, float sums[NORM_SUMS])
{
    return start_any(SQUARES, v, in, sums);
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

READER(plain, F32, NO_GATE, ALONE, false)
READER(smoothed, F32, NO_GATE, ALONE, true)

#define STAGE(weight, unused)                                                                \
    static int32_t weigh_##weight(float *v, float factor, const void *weights, float offset, \
                                  int64_t count, next_row next)                              \
    {                                                                                        \
        return weigh(TK_##weight, v, factor, weights, offset, count, next);                  \
    }
EACH_SOURCE(STAGE, 0)

#define ROW(weight, unused)                                                             \
    {KEY_FIELD(NORM_WEIGHT_SHIFT, TK_##weight), &tk_rms_norm_quant_driver,              \
     &(const rms_norm_stages){{{{plain, smoothed}, NULL, &FOR_TARGET(writers)}, start}, \
                              weigh_##weight}},
static const kernel kernels[] = {EACH_SOURCE(ROW, 0)};

const kernel_table FOR_TARGET(rms_norm_quant) = {KEY_FIELD(NORM_WEIGHT_SHIFT, 3), kernels,
                                                 COUNT_OF(kernels)};
