/* The stages that bring rows and their factors to the one that quantises or dequantises them. */
#include "kernels/shared/scaled_rows/row_loop.h"
#include "kernels/vector/absmax.h"

/* ---- Factors ---- */

static void widen_factors(float *to, const void *from, tk_dtype dtype, int64_t count)
{
    spare room;
    if (dtype == TK_INT32)
        EACH_STEP(s, count, LANES, {
            const vu8 v = (vu8) __builtin_convertvector(
                (vi32)vu8_load(step_source(&room, from, 4, s), 0), vf32);
            step_write(to, &v, 4, s, false);
        });
    else
        EACH_STEP(s, count, LANES, {
            const void *halves = step_source(&room, from, 2, s);
            const vu8 v =
                (vu8)(dtype == TK_F16 ? widen(TK_F16, halves, 0) : widen(TK_BF16, halves, 0));
            step_write(to, &v, 4, s, false);
        });
}

INLINE void hold_for_row(float *held, int64_t row, vf32 value)
{
    UNROLLED
    for (int k = 0; k < 4; k++)
        vu8_store(held + row * WIDEST_STEP, k, (vu8)value);
}

INLINE vf32 splat_f16(uint16_t bits)
{
    const vu16 all = (vu16){0} + bits;
    return widen(TK_F16, &all, 0);
}

INLINE void spread_as(tk_dtype dtype, float *held, const char *from, int64_t stride, int64_t rows,
                      int64_t times)
{
    for (int64_t row = 0; row < rows; row++, held += times) {
        const void *at = from + row * stride;
        const vf32 value = dtype == TK_F32     ? vf32_splat(*(const float *)at)
                           : dtype == TK_INT32 ? vf32_splat((float)*(const int32_t *)at)
                           : dtype == TK_F16
                               ? splat_f16(*(const uint16_t *)at)
                               : (vf32)vu32_splat((uint32_t) * (const uint16_t *)at << 16);
        vu8_store(held, 0, (vu8)value);
        for (int64_t i = LANES; i < times; i += LANES)
            vu8_store(held + i, 0, (vu8)value);
    }
}

static void spread(float *held, const char *from, int64_t stride, tk_dtype dtype, int64_t rows,
                   int64_t times)
{
    if (dtype == TK_F32 && times == WIDEST_STEP)
        spread_as(TK_F32, held, from, stride, rows, WIDEST_STEP);
    else if (dtype == TK_F32)
        spread_as(TK_F32, held, from, stride, rows, times);
    else
        spread_as(dtype, held, from, stride, rows, times);
}

static uint32_t scale(float *held, float *scales, const int32_t *absmax, int64_t rows,
                      const scale_rule *rule)
{
    float multipliers[HELD_ROWS];
    vi32 any_non_finite = {0};
    for (int64_t first = 0; first < rows; first += LANES) {
        const lane_scales s = scaling_of(rule, (vi32)vu8_load(absmax + first, 0));
        vu8_store(multipliers + first, 0, (vu8)s.multiplier);
        vu8_store(scales + first, 0, (vu8)s.stored);
        any_non_finite |= s.non_finite;
    }
    for (int64_t row = 0; row < rows; row++)
        hold_for_row(held, row, vf32_splat(multipliers[row]));
    uint32_t non_finite = 0;
    for (int64_t row = 0; vu8_any((vu8)any_non_finite) && row < rows; row++)
        non_finite |= (uint32_t)(multipliers[row] == 0) << row;
    return non_finite;
}

/* ---- int4 ---- */

static void spread_int4(char *to, const char *from, int64_t count)
{
    spare room;
    EACH_STEP_ONCE(s, count / 2, 2 * LANES, {
        const char *bytes = step_source(&room, from, 1, s);
        const vu16 pairs =
            (vu16)vi16_in_order(vi16_pack(vi32_load_i8(bytes), vi32_load_i8(bytes + LANES)));
        const vu8 codes = (vu8)((pairs & 0x000F) | (pairs << 4 & 0x0F00));
        vu8_store(to + 2 * s.at, 0, (codes ^ 8) - 8);
    });
}

const scaled_rows_tools FOR_TARGET(scaled_rows_tools) = {widen_factors, spread, scale, spread_int4,
                                                         FOR_TARGET(transpose)};
