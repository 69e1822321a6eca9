/* The softmax of a group of rows, a chunk at a time. Scores count in powers of two. Whatever a row
 * has one of is worked out for the whole group at once, a row to a lane. */
#ifndef KERNELS_ATTENTION_SOFTMAX_H
#define KERNELS_ATTENTION_SOFTMAX_H

#include <math.h>

#include "kernels/attention/attention_stages.h"
#include "kernels/vector/convert.h"
#include "kernels/vector/exp2.h"
#include "kernels/vector/sums.h"
#include "kernels/vector/transpose.h"

/* How values become int16: the multiplier, and the unit, which is NaN if any is not finite. */
typedef struct int16_scale {
    vf32 multiplier, unit;
} int16_scale;

INLINE int16_scale int16_scale_of(vi32 absmax)
{
    const vf32 top = (vf32)vi32_max(absmax, (vi32)vf32_splat(1e-30f));
    return (int16_scale){32767.0f / top, (vf32)((vi32)(top / 32767.0f) | (absmax >= F32_INFINITY))};
}

INLINE vi16 round_to_int16(const void *values, int64_t index, vf32 multiplier)
{
    return vi16_in_order(vi16_pack(vf32_round(widen(TK_F32, values, 2 * index) * multiplier),
                                   vf32_round(widen(TK_F32, values, 2 * index + 1) * multiplier)));
}

INLINE vf32 word_value(bool integers, const void *words, int64_t index)
{
    const vu8 v = vu8_load(words, index);
    return integers ? __builtin_convertvector((vi32)v, vf32) : (vf32)v;
}

/* x is twice tanh's argument. */
INLINE vf32 capped(vf32 x, float cap)
{
    const vf32 e = exp2_of((vf32)((vi32)x | INT32_MIN));
    return (vf32)((vi32)((1.0f - e) / (1.0f + e) * cap) ^ ((vi32)x & INT32_MIN));
}

/* Makes a row's products into scores, which are minus infinity where it does not see. Returns their
 * largest in each lane. A NaN may be missed, but makes the row's sum NaN whatever the largest is.
 */
INLINE vf32 score_row(bool integers, bool plain, const weighing *w, int row, range span)
{
    uint32_t *scores = w->scores + row * CHUNK;
    const float factor = w->group->factor[row], offset = w->group->offset[row],
                softcap = w->softcap;
    const float *key_scales = w->key_scales;
    const range seen = w->seen[row];
    const vi32 lanes = lane_numbers();
    vf32 most = vf32_splat(-INFINITY);
#pragma GCC unroll 4
    for (int64_t at = span.first; at < span.end; at += LANES) {
        vf32 score = (word_value(integers, scores + at, 0) - offset) * factor *
                     widen(TK_F32, key_scales + at, 0);
        if (!plain && softcap > 0)
            score = capped(score, softcap);
        if (!plain && (at < seen.first || at + LANES > seen.end))
            score = (vf32)SELECT(
                vi32, (lanes >= (int32_t)(seen.first - at)) & (lanes < (int32_t)(seen.end - at)),
                score, vf32_splat(-INFINITY));
        most = vf32_max(most, score);
        vu8_store(scores + at, 0, (vu8)score);
    }
    return most;
}

/* Makes its scores into weights, which include the values' scales. Returns the sum without those.
 */
INLINE vf32 weigh_row(bool integers, const weighing *w, int row, range span, float max,
                      vi32 *absmax)
{
    uint32_t *scores = w->scores + row * CHUNK;
    const float *value_scales = w->value_scales;
    vf32 sums[SUM_VECTORS] = {{0}};
    vi32 top = {0};
#pragma GCC unroll 4
    for (int64_t at = span.first; at < span.end; at += PARTIAL_SUMS) {
        UNROLLED
        for (int k = 0; k < SUM_VECTORS; k++) {
            const vf32 x = widen(TK_F32, scores + at, k) - max, e = exp2_of(x);
            const vi32 weight = (vi32)(e * widen(TK_F32, value_scales + at, k)) & ~exp2_vanishes(x);
            sums[k] += e;
            if (integers)
                top = vi32_max(top, weight & INT32_MAX);
            vu8_store(scores + at, k, (vu8)weight);
        }
    }
    *absmax = top;
    return join_sums(sums);
}

INLINE partial *partial_of(const weighing *w, int row)
{
    return (partial *)(w->partials + row * w->partial_bytes);
}

/* A `plain` chunk is seen whole by every row, and has no cap. */
INLINE void weigh_span(bool integers, bool plain, const weighing *w, range span)
{
    vi32 tops[ROW_GROUP] = {{0}};
    vf32 sums[ROW_GROUP] = {{0}};
    for (int row = 0; row < w->count; row++)
        tops[row] = ordered_bits((vi32)score_row(integers, plain, w, row, span));
    const vf32 max = (vf32)ordered_bits(max_each(tops));
    for (int row = 0; row < w->count; row++)
        sums[row] = weigh_row(integers, w, row, span, max[row], &tops[row]);
    const vf32 sum = sum_each(sums);
    const int16_scale scale = int16_scale_of(max_each(tops));
    for (int row = 0; row < w->count; row++) {
        uint32_t *scores = w->scores + row * CHUNK;
        const vf32 multiplier = vf32_splat(scale.multiplier[row]);
        const int64_t end = integers ? span.end / (2 * LANES) : 0;
#pragma GCC unroll 4
        for (int64_t i = span.first / (2 * LANES); i < end; i++)
            vu8_store(scores, i, (vu8)round_to_int16(scores, i, multiplier));
        partial *p = partial_of(w, row);
        p->max = max[row];
        p->sum = sum[row];
        p->step = integers ? scale.unit[row] : 1;
    }
}

INLINE void weigh(bool integers, const weighing *w)
{
    bool plain = w->softcap == 0;
    for (int row = 0; row < w->count; row++)
        plain &= range_length(w->seen[row]) == CHUNK;
    if (plain)
        weigh_span(integers, true, w, (range){0, CHUNK});
    else
        weigh_span(integers, false, w, (range){w->span.first & -32, round_up(w->span.end, 32)});
}

/* The larger of two maxima, and what each one's side is multiplied by to come under it. */
typedef struct rescaling {
    vf32 max, first, second;
} rescaling;

INLINE rescaling rescale(vf32 first, vf32 second)
{
    const vf32 max = (vf32)SELECT(vi32, second > first, second, first);
    return (rescaling){max, exp2_of(first - max), exp2_of(second - max)};
}

INLINE void fold(bool integers, const weighing *w, float *sums, int64_t pitch)
{
    row_group *g = w->group;
    vf32 max = {0}, sum = {0};
    UNROLLED
    for (int row = 0; row < ROW_GROUP; row++) {
        if (row < w->count && range_length(w->seen[row]) > 0) {
            max[row] = partial_of(w, row)->max;
            sum[row] = partial_of(w, row)->sum;
        }
    }
    const rescaling r = rescale((vf32)vu8_load_groups(g->max), max);
    sum = vf32_fma(sum, r.second, (vf32)vu8_load_groups(g->sum) * r.first);
    for (int row = 0; row < w->count; row++, sums += pitch) {
        if (range_length(w->seen[row]) <= 0)
            continue;
        const partial *p = partial_of(w, row);
        const vf32 kept = vf32_splat(r.first[row]), added = vf32_splat(p->step * r.second[row]);
        g->max[row] = r.max[row];
        g->sum[row] = sum[row];
#pragma GCC unroll 4
        for (int64_t i = 0; i < pitch / LANES; i++)
            vu8_store(sums, i,
                      (vu8)vf32_fma(word_value(integers, p->words, i), added,
                                    widen(TK_F32, sums, i) * kept));
    }
}

INLINE void finish(bool integers, float *sums, int64_t pitch, float max, float sum, float sink,
                   const float *scales, const float *zero_points)
{
    for (int64_t at = 0; integers && at < pitch;
         at += STEP) { /* back to the order of the channels */
        vu32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = (vu32)vu8_load(sums + at, k);
        store_columns((char *)(sums + at), 16, v);
    }
    vf32 share = vf32_splat(1 / sum);
    if (sink != -INFINITY) {
        const rescaling r = rescale(vf32_splat(max), vf32_splat(sink * 1.44269502f));
        share = r.first / vf32_fma(vf32_splat(sum), r.first, r.second);
    }
    for (int64_t at = 0; at < pitch; at += STEP) {
        UNROLLED
        for (int k = 0; k < 4; k++) {
            vf32 v = widen(TK_F32, sums + at, k);
            if (zero_points)
                v -= widen(TK_F32, zero_points + at, k) * sum;
            v *= share;
            if (scales)
                v *= widen(TK_F32, scales + at, k);
            vu8_store(sums + at, k, (vu8)v);
        }
    }
}

#endif
