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

static void spread(float *held, const char *from, int64_t stride, tk_dtype dtype, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++) {
        const void *value = from + row * stride;
        hold_for_row(held, row,
                     dtype == TK_F32     ? vf32_splat(*(const float *)value)
                     : dtype == TK_INT32 ? vf32_splat((float)*(const int32_t *)value)
                     : dtype == TK_F16
                         ? splat_f16(*(const uint16_t *)value)
                         : (vf32)vu32_splat((uint32_t) * (const uint16_t *)value << 16));
    }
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

/* ---- Transposing bytes ---- */

enum { GROUP = 16, GROUPS = VECTOR_BYTES / GROUP };

/* Four perfect shuffles turn the square that each group of 16 vectors holds. */
INLINE void turn_squares(vu8 v[GROUP])
{
    UNROLLED
    for (int round = 0; round < 4; round++) {
        vu8 next[GROUP];
        UNROLLED
        for (int i = 0; i < GROUP / 2; i++) {
            next[2 * i] = vu8_zip_low(v[i], v[i + GROUP / 2]);
            next[2 * i + 1] = vu8_zip_high(v[i], v[i + GROUP / 2]);
        }
        UNROLLED
        for (int i = 0; i < GROUP; i++)
            v[i] = next[i];
    }
}

/* 16 rows of a vector's columns. */
INLINE void turn_wide(char *to, int64_t to_stride, const char *from, int64_t from_stride)
{
    vu8 v[GROUP];
    UNROLLED
    for (int i = 0; i < GROUP; i++)
        v[i] = vu8_load(from + i * from_stride, 0);
    turn_squares(v);
    UNROLLED
    for (int i = 0; i < GROUP; i++) {
        UNROLLED
        for (int g = 0; g < GROUPS; g++)
            vu8_store_group(to + (g * GROUP + i) * to_stride, v[i], g);
    }
}

/* A vector's rows of 16 columns. */
INLINE void turn_tall(char *to, int64_t to_stride, const char *from, int64_t from_stride)
{
    vu8 v[GROUP];
    UNROLLED
    for (int i = 0; i < GROUP; i++)
        v[i] = vu8_load_each_group(from + i * from_stride, GROUP * from_stride);
    turn_squares(v);
    UNROLLED
    for (int i = 0; i < GROUP; i++)
        vu8_store(to + i * to_stride, 0, v[i]);
}

/* As with steps, the last piece in each direction moves back over the one before it. */
static bool transpose(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                      int64_t rows, int64_t columns)
{
    const bool tall = rows >= VECTOR_BYTES;
    const int64_t height = tall ? VECTOR_BYTES : GROUP, width = tall ? GROUP : VECTOR_BYTES;
    if (rows < height || columns < width)
        return false;
    for (int64_t c = 0; c < columns; c += width) {
        for (int64_t r = 0; r < rows; r += height) {
            const int64_t row = min64(r, rows - height), column = min64(c, columns - width);
            if (tall)
                turn_tall(to + column * to_stride + row, to_stride,
                          from + row * from_stride + column, from_stride);
            else
                turn_wide(to + column * to_stride + row, to_stride,
                          from + row * from_stride + column, from_stride);
        }
    }
    return true;
}

const scaled_rows_tools FOR_TARGET(scaled_rows_tools) = {widen_factors, spread, scale, spread_int4,
                                                         transpose};
