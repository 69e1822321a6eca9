/* The stages that write t as y. */
#include <math.h>

#include "kernels/shared/row_quant/row_quant_stages.h"
#include "kernels/vector/absmax.h"
#include "kernels/vector/float8.h"

enum { LEAST_BLOCK = 32, MOST_BLOCKS = T_TILE_COLUMNS / LEAST_BLOCK };

INLINE vu8 encode(tk_dtype out_dtype, const vf32 v[4], bool in_range)
{
    if (out_dtype == TK_E4M3FN || out_dtype == TK_E5M2)
        return encode_fp8(out_dtype, v, in_range);
    const vu8 bytes = in_range ? encode_small_int8(v) : encode_int8(v);
    return out_dtype == TK_UINT8               ? bytes ^ 0x80
           : out_dtype == TK_INT4 && !in_range ? saturate_int4(bytes)
                                               : bytes;
}

/* ---- Under one multiplier ---- */

INLINE void write_run(tk_dtype out_dtype, bool shifted, writing w)
{
    const bool streaming = w.streaming && whole_lines(w.y, w.count);
    spare room[2];
    EACH_STEP(s, w.count, STEP, {
        const void *t = step_source(&room[0], w.t, 4, s);
        prefetch(TO_L2, w.prefetch_at, 2 * s.at, 2 * STEP);
        const void *offsets = shifted ? step_factors(&room[1], w.offsets, s) : NULL;
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++) {
            v[k] = widen(TK_F32, t, k) * w.multiplier;
            if (shifted)
                v[k] += widen(TK_F32, offsets, k);
        }
        write_bytes(out_dtype, w.y, encode(out_dtype, v, !shifted), s, streaming);
    });
}

INLINE void write_floats(tk_dtype out_dtype, writing w)
{
    const bool streaming = w.streaming && whole_lines(w.y, w.count * dtype_bytes(out_dtype));
    spare room;
    EACH_STEP(s, w.count, STEP, {
        const void *t = step_source(&room, w.t, 4, s);
        vf32 v[4];
        vu8 results[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = widen(TK_F32, t, k);
        narrow(out_dtype, v, results);
        step_write_ahead(w.y, results, dtype_bytes(out_dtype), s, streaming);
    });
}

/* Lanes past the end of a partial step repeat its first value. The absmax finds any NaN. */
static void widen_range(row_extremes *seen, const float *t, int64_t count)
{
    vf32 least = vf32_splat(seen->least), largest = vf32_splat(seen->largest);
    EACH_STEP(s, count, STEP, {
        float padded[STEP];
        for (int i = 0; s.partial && i < STEP; i++)
            padded[i] = t[i < s.count ? i : 0];
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = widen(TK_F32, s.partial ? padded : t + s.at, k);
        least = vf32_min(least, vf32_min(vf32_min(v[0], v[1]), vf32_min(v[2], v[3])));
        largest = vf32_max(largest, vf32_max(vf32_max(v[0], v[1]), vf32_max(v[2], v[3])));
    });
    for (int i = 0; i < LANES; i++) {
        seen->least = least[i] < seen->least ? least[i] : seen->least;
        seen->largest = largest[i] > seen->largest ? largest[i] : seen->largest;
    }
}

/* ---- Blocks: first the multipliers of all in the tile, and then their values ---- */

/* ggml has no floor. A block too small for its multiplier to be finite is all zeros. */
INLINE lane_scales q8_0_scaling(vi32 absmax)
{
    const vf32 multiplier = 127 / (vf32)absmax;
    return unless_non_finite(absmax, (vf32)((vi32)multiplier & ((vi32)multiplier < F32_INFINITY)),
                             (vf32)absmax / 127);
}

/* With no rule, they are those of q8_0. A non-finite block's t is cleared. */
INLINE void scale_blocks(float *multipliers, const writing *w, const scale_rule *rule, int64_t size)
{
    const int64_t blocks = ceil_div(w->count, size);
    if (w->count % size != 0)
        memset(w->t + w->count, 0, (size_t)(blocks * size - w->count) * sizeof *w->t);
    for (int64_t first = 0; first < blocks; first += LANES) {
        float *t = w->t + first * size;
        const vi32 absmax = absmax_of(TK_F32, (const char *)t, 4 * size, blocks - first, size);
        const lane_scales s = rule ? scaling_of(rule, absmax) : q8_0_scaling(absmax);
        vu8_store(multipliers + first, 0, (vu8)s.multiplier);
        vu8_store(w->scales + first, 0, (vu8)s.stored);
        for (uint64_t non_finite = vu8_signs((vu8)s.non_finite); non_finite;
             non_finite >>= 4, t += size)
            if (non_finite & 1)
                memset(t, 0, (size_t)size * sizeof *t);
    }
}

static void scale_blocks_by_rule(float *multipliers, const writing *w)
{
    if (w->block_size == 32)
        scale_blocks(multipliers, w, w->rule, 32);
    else if (w->block_size == 64)
        scale_blocks(multipliers, w, w->rule, 64);
    else
        scale_blocks(multipliers, w, w->rule, 128);
}

INLINE void scaled_step(vf32 v[4], const float *t, const float *multipliers, int block_shift,
                        step s)
{
    spare room;
    const void *values = step_source(&room, t, 4, s);
    UNROLLED
    for (int k = 0; k < 4; k++)
        v[k] = widen(TK_F32, values, k) *
               multipliers[(s.at +
                            (k * LANES < s.count ? k * LANES / LEAST_BLOCK * LEAST_BLOCK : 0)) >>
                           block_shift];
}

INLINE void write_blocks(tk_dtype out_dtype, const writing *given)
{
    float multipliers[MOST_BLOCKS + LANES];
    scale_blocks_by_rule(multipliers, given);
    const writing w = *given;
    const bool streaming = w.streaming && whole_lines(w.y, w.count);
    const int shift = __builtin_ctzll((uint64_t)w.block_size);
    EACH_STEP_ONCE(s, w.count, STEP, {
        vf32 v[4];
        prefetch(TO_L2, w.prefetch_at, 2 * s.at, 2 * STEP);
        scaled_step(v, w.t, multipliers, shift, s);
        write_bytes(out_dtype, w.y, encode(out_dtype, v, false), s, streaming);
    });
}

/* ---- Joined rows: a lane for each ---- */

enum { MAGNITUDES, VALUES, NEGATED_VALUES };

/* Integers that are in the order of what is compared. */
INLINE vi32 compared_bits(int compared, const float *t)
{
    const vi32 bits = (vi32)vu8_load(t, 0);
    return compared == MAGNITUDES ? bits & INT32_MAX
                                  : ordered_bits(compared == VALUES ? bits : bits ^ INT32_MIN);
}

/* The most in each row from `first` on. Spare lanes repeat the last row. */
INLINE vi32 most_in_rows(int compared, const short_rows *j, int64_t first)
{
    const int64_t columns = j->columns, last = max64(0, columns - LANES);
    const vi32 within = lane_numbers() < (int32_t)columns;
    const vi32 lowest = (vi32)vu32_splat(compared == MAGNITUDES ? 0 : (uint32_t)INT32_MIN);
    vi32 tree[2 * LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        const float *t = j->t + min64(first + i, j->rows - 1) * columns;
        tree[i] = SELECT(vi32, within, compared_bits(compared, t + last), lowest);
        for (int64_t at = 0; at < last; at += LANES)
            tree[i] = vi32_max(tree[i], compared_bits(compared, t + at));
    }
    return max_of_each(tree);
}

/* row_scale.h's asymmetric_scale, for a row in each lane. */
INLINE lane_scales asymmetric_scaling(short_rows *j, const scale_rule *rule, int64_t first,
                                      vi32 absmax)
{
    const vf32 largest = (vf32)ordered_bits(most_in_rows(VALUES, j, first));
    const vf32 least = (vf32)(ordered_bits(most_in_rows(NEGATED_VALUES, j, first)) ^ INT32_MIN);
    const vf32 width =
        vf32_max(vf32_max(largest - least, (vf32)absmax * 0x1p-15f), vf32_splat(rule->floor));
    const vf32 scale = width / 255, multiplier = 1 / scale;
    const lane_scales s = unless_non_finite(vi32_max(absmax, magnitude_bits(width)), multiplier,
                                            rule->stores_multiplier ? multiplier : scale);
    /* It is under 2^23, where the last place is 1, but too large for vf32_round. */
    const vf32 exact = (vf32)((vi32)(-128 - least / scale) & ~s.non_finite);
    const vf32 rounder = (vf32)(((vi32)exact & INT32_MIN) | (vi32)vf32_splat(0x1p23f));
    vu8_store(j->zero_points + first, 0, (vu8)((exact + rounder) - rounder));
    return s;
}

static void measure_joined(short_rows *j, const scale_rule *rule, bool asymmetric)
{
    for (int64_t first = 0; first < j->rows; first += LANES) {
        const vi32 absmax = most_in_rows(MAGNITUDES, j, first);
        const lane_scales s =
            asymmetric ? asymmetric_scaling(j, rule, first, absmax) : scaling_of(rule, absmax);
        vu8_store(j->multipliers + first, 0, (vu8)s.multiplier);
        vu8_store(j->scales + first, 0, (vu8)s.stored);
    }
}

/* What runs over the end of a row is put right by the next. */
static void scale_joined(float *to, const short_rows *j)
{
    const int64_t rows = j->rows, columns = j->columns;
    const float *t = j->t;
    for (int64_t row = 0; row < rows; row++, t += columns, to += columns) {
        const vf32 multiplier = vf32_splat(j->multipliers[row]);
        const vi32 finite = multiplier != 0;
        int64_t at = 0;
        do
            vu8_store(to + at, 0, (vu8)((vi32)(widen(TK_F32, t + at, 0) * multiplier) & finite));
        while ((at += LANES) < columns);
    }
}

/* ---- ggml's blocks ---- */

typedef struct q8_0 {
    uint16_t scale;
    int8_t values[32];
} q8_0;

typedef struct q8_K {
    float scale;
    int8_t values[256];
    int16_t sums[16];
} q8_K;

static void write_q8_0(const writing *given)
{
    enum { PIECE = STEP < 32 ? STEP : 32 };
    float multipliers[MOST_BLOCKS + LANES];
    uint16_t halves[MOST_BLOCKS + 2 * LANES];
    scale_blocks(multipliers, given, NULL, 32);
    const writing w = *given;
    for (int64_t first = 0; first < w.count / 32; first += LANES) {
        const vf32 scales = widen(TK_F32, w.scales + first, 0);
        vu8_store(halves + first, 0, (vu8)vf32_to_f16(scales, scales));
    }
    EACH_STEP_ONCE(s, w.count, STEP, {
        vf32 v[4];
        prefetch(TO_L2, w.prefetch_at, 2 * s.at, 2 * STEP);
        prefetch(TO_L2, w.y, s.at + OUTPUT_PREFETCH_BYTES, STEP);
        scaled_step(v, w.t, multipliers, 5, s);
        const vu8 bytes = encode_small_int8(v);
        UNROLLED
        for (int64_t i = 0; i < STEP; i += PIECE) {
            const uint64_t at = (uint64_t)(s.at + i);
            if (i >= s.count)
                break;
            q8_0 *block = (q8_0 *)w.y + at / 32;
            block->scale = halves[at / 32]; // NOLINT(*.Assign): w.count is whole blocks
            memcpy(block->values + at % 32, (const char *)&bytes + i, PIECE);
        }
    });
}

/* The first value of the largest magnitude. It is looked for only if both signs reach that. */
static float first_extreme(const float *t)
{
    vi32 positive = {0}, negative = {0};
    UNROLLED
    for (int k = 0; k < 256 / LANES; k += 2) {
        const vi32 a = (vi32)vu8_load(t, k), b = (vi32)vu8_load(t, k + 1);
        positive = vi32_max(positive, vi32_max(a, b));
        negative = vi32_max(negative, vi32_max(a ^ INT32_MIN, b ^ INT32_MIN));
    }
    const int32_t above = vi32_max_across(positive), below = vi32_max_across(negative);
    int32_t bits = above > below ? above : below | INT32_MIN;
    for (int i = 0; above == below; i++) {
        memcpy(&bits, t + i, sizeof bits);
        if ((bits & INT32_MAX) == above)
            break;
    }
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void write_q8_K(const writing *w)
{
    q8_K *blocks = w->y;
    float multipliers[T_TILE_COLUMNS / 256];
    for (int64_t i = 0; i < w->count / 256; i++) {
        const float extreme = first_extreme(w->t + 256 * i), multiplier = -127 / extreme;
        multipliers[i] = isfinite(multiplier) ? multiplier : 0;
        blocks[i].scale = !isfinite(extreme) ? NAN : isfinite(multiplier) ? 1 / multiplier : 0;
        if (!isfinite(extreme))
            memset(w->t + 256 * i, 0, 256 * sizeof *w->t);
    }
    for (int64_t i = 0; i < w->count / 256; i++) {
        const float *t = w->t + 256 * i, multiplier = multipliers[i];
        uint64_t eights[32]; /* sums, in excess 128 */
        EACH_STEP_ONCE(s, 256, STEP, {
            vf32 v[4];
            prefetch(TO_L2, w->prefetch_at, 2 * (256 * i + s.at), 2 * STEP);
            prefetch(TO_L2, &blocks[i], s.at + OUTPUT_PREFETCH_BYTES, STEP);
            scaled_step(v, t, &multiplier, 8, s);
            const vu8 bytes = encode_small_int8(v);
            vu8_store(blocks[i].values + s.at, 0, bytes);
            vu8_store(eights + s.at / 8, 0, (vu8)vu8_sums(bytes ^ 0x80));
        });
        UNROLLED
        for (int j = 0; j < 16; j++)
            blocks[i].sums[j] = (int16_t)((int)(eights[2 * j] + eights[2 * j + 1]) - 16 * 128);
    }
}

/* ---- One list makes both the functions and the table's rows ---- */

#define EACH_OUTPUT(X) X(INT8) X(UINT8) X(INT4) X(E4M3FN) X(E5M2)

#define STAGES(out_dtype)                             \
    static void scaled_##out_dtype(const writing *w)  \
    {                                                 \
        write_run(TK_##out_dtype, false, *w);         \
    }                                                 \
    static void shifted_##out_dtype(const writing *w) \
    {                                                 \
        write_run(TK_##out_dtype, true, *w);          \
    }                                                 \
    static void blocks_##out_dtype(const writing *w)  \
    {                                                 \
        write_blocks(TK_##out_dtype, w);              \
    }
EACH_OUTPUT(STAGES)

#define FLOAT_STAGE(out_dtype)                      \
    static void write_##out_dtype(const writing *w) \
    {                                               \
        write_floats(TK_##out_dtype, *w);           \
    }
FLOAT_STAGE(F32)
FLOAT_STAGE(F16)
FLOAT_STAGE(BF16)

#define ROW(out_dtype) \
    [TK_##out_dtype] = {scaled_##out_dtype, shifted_##out_dtype, blocks_##out_dtype},

const writers FOR_TARGET(writers) = {
    {[TK_F32] = {write_F32},
     [TK_F16] = {write_F16},
     [TK_BF16] = {write_BF16},
     [TK_Q8_0] = {.blocks = write_q8_0},
     [TK_Q8_K] = {.blocks = write_q8_K},
     EACH_OUTPUT(ROW)},
    widen_range,
    FOR_TARGET(transpose),
    measure_joined,
    scale_joined,
};
