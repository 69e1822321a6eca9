/* causal_conv's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/causal_conv/causal_conv_stages.h"
#include "kernels/vector/activations.h"
#include "kernels/vector/transpose.h"

INLINE void convolve(bool activated, conv_tile *tile, float *const *rows, int64_t taps,
                     int64_t count)
{
    for (int64_t at = 0; at < count; at += STEP) {
        vf32 sums[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            sums[k] = widen(TK_F32, tile->bias + at, k);
        for (int64_t j = 0; j < taps; j++) {
            UNROLLED
            for (int k = 0; k < 4; k++)
                sums[k] = vf32_fma(widen(TK_F32, tile->weights[j] + at, k),
                                   widen(TK_F32, rows[j] + at, k), sums[k]);
        }
        UNROLLED
        for (int k = 0; k < 4; k++)
            vu8_store(tile->out + at, k, (vu8)(activated ? silu(sums[k]) : sums[k]));
    }
}

static void convolve_plain(conv_tile *tile, float *const *rows, int64_t taps, int64_t count)
{
    convolve(false, tile, rows, taps, count);
}

static void convolve_silu(conv_tile *tile, float *const *rows, int64_t taps, int64_t count)
{
    convolve(true, tile, rows, taps, count);
}

/* Four words are moved for a channel, whatever `taps` is. The spare ones belong to the channels
 * after it, so the last vector of channels goes through a copy. */
INLINE void split_some(int64_t taps, float *const *rows, const char *from, int64_t count)
{
    vu8 last[CONV_SHUFFLED_TAPS] = {{0}};
    memcpy(last, from + (count - LANES) * 4 * taps, (size_t)taps * VECTOR_BYTES);
    for (int64_t at = 0; at < count; at += LANES) {
        vu32 v[4];
        load_columns(v, at + LANES < count ? from + at * 4 * taps : (const char *)last, 4 * taps);
        UNROLLED
        for (int j = 0; j < taps; j++)
            vu8_store(rows[j] + at, 0, (vu8)v[j]);
    }
}

INLINE void join_some(int64_t taps, char *to, float *const *rows, int64_t count)
{
    vu8 last[CONV_SHUFFLED_TAPS];
    for (int64_t at = 0; at < count; at += LANES) {
        vf32 v[4];
        UNROLLED
        for (int j = 0; j < 4; j++)
            v[j] = widen(TK_F32, rows[j % taps] + at, 0);
        settle_nans(v);
        store_columns(at + LANES < count ? to + at * 4 * taps : (char *)last, 4 * taps, (vu32 *)v);
    }
    memcpy(to + (count - LANES) * 4 * taps, last, (size_t)taps * VECTOR_BYTES);
}

#if VECTOR_BYTES > 16
/* The usual state has three taps. Three is prime to LANES, so in three vectors the words of one tap
 * are all in different lanes: they are blended, and then put in order. */
INLINE vu32 blend(const vu32 v[3], vi32 which)
{
    return SELECT(vu32, which == 0, v[0], SELECT(vu32, which == 1, v[1], v[2]));
}

enum { THIRD = LANES == 16 ? 11 : 3 }; /* the inverse of 3, modulo LANES */

static void split_three(float *const *rows, const char *from, int64_t count)
{
    const vi32 lanes = lane_numbers();
    for (int64_t i = 0; i < count / LANES; i++) {
        const vu32 v[3] = {(vu32)vu8_load(from, 3 * i), (vu32)vu8_load(from, 3 * i + 1),
                           (vu32)vu8_load(from, 3 * i + 2)};
        UNROLLED
        for (int j = 0; j < 3; j++) {
            const vi32 channel = (lanes - j) * THIRD & (LANES - 1);
            const vu32 tap = blend(v, (3 * channel + j) / LANES);
            vu8_store(rows[j], i, (vu8)vu32_permute(tap, (vu32)(3 * lanes + j) % LANES));
        }
    }
}

static void join_three(char *to, float *const *rows, int64_t count)
{
    const vi32 lanes = lane_numbers();
    for (int64_t i = 0; i < count / LANES; i++) {
        vf32 v[4] = {widen(TK_F32, rows[0], i), widen(TK_F32, rows[1], i),
                     widen(TK_F32, rows[2], i)};
        settle_nans(v);
        vu32 taps[3];
        UNROLLED
        for (int j = 0; j < 3; j++)
            taps[j] = vu32_permute((vu32)v[j], (vu32)((lanes - j) * THIRD) % LANES);
        UNROLLED
        for (int k = 0; k < 3; k++)
            vu8_store(to, 3 * i + k, (vu8)blend(taps, (lanes + k * LANES) % 3));
    }
}
#else
#define split_three(...) split_some(3, __VA_ARGS__)
#define join_three(...) join_some(3, __VA_ARGS__)
#endif

static void split_taps(float *const *rows, const char *from, int64_t taps, int64_t count)
{
    if (taps == 2)
        split_some(2, rows, from, count);
    else if (taps == 3)
        split_three(rows, from, count);
    else
        split_some(4, rows, from, count);
}

static void join_taps(char *to, float *const *rows, int64_t taps, int64_t count)
{
    if (taps == 2)
        join_some(2, to, rows, count);
    else if (taps == 3)
        join_three(to, rows, count);
    else
        join_some(4, to, rows, count);
}

extern const float_row_stages FOR_TARGET(float_rows);

#define ROW(silu, convolve)                                    \
    {KEY_FIELD(CONV_SILU_SHIFT, silu), &tk_causal_conv_driver, \
     &(const causal_conv_stages){&FOR_TARGET(float_rows), convolve, split_taps, join_taps}},
static const kernel kernels[] = {ROW(0, convolve_plain) ROW(1, convolve_silu)};

const kernel_table FOR_TARGET(causal_conv) = {KEY_FIELD(CONV_SILU_SHIFT, 1), kernels,
                                              COUNT_OF(kernels)};
