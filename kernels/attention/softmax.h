/* The softmax of some rows, a chunk at a time. Scores count in powers of two. Whatever a row has
 * one of is worked out for LANES rows at once. */
#ifndef KERNELS_ATTENTION_SOFTMAX_H
#define KERNELS_ATTENTION_SOFTMAX_H

#include <math.h>

#include "kernels/attention/product.h"
#include "kernels/vector/exp2.h"
#include "kernels/vector/sums.h"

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

/* ---- Scores ---- */

/* x is twice tanh's argument. */
INLINE vf32 capped(vf32 x, float cap)
{
    const vf32 e = exp2_of((vf32)((vi32)x | INT32_MIN));
    return (vf32)((vi32)((1.0f - e) / (1.0f + e) * cap) ^ ((vi32)x & INT32_MIN));
}

/* One row's products, which become its scores and then its weights. */
typedef struct score_row {
    uint32_t *scores;
    range seen, span; /* the span is what it sees, in whole vectors */
    bool whole;       /* it sees all of the span; a constant if true */
} score_row;

INLINE const float *token_scales_of(const weighing *w, int of, int row)
{
    return w->token_scales[of] + w->head_of_row[row] * CHUNK;
}

/* The largest so far, in two chains. */
typedef struct largest {
    vf32 older, newer;
} largest;

/* Only the `edges` of a row have positions that it does not see. Few calls have a cap or offsets,
 * and those take every vector for an edge. */
INLINE void score_span(bool integers, bool scaled, bool edges, const weighing *w, int row,
                       score_row r, range span, largest *most)
{
    const float factor = w->factors[row], offset = edges && w->offsets ? w->offsets[row] : 0;
    const float *scales = scaled ? token_scales_of(w, OF_KEYS, row) : NULL;
#pragma GCC unroll 2
    for (int64_t at = span.first; at < span.end; at += LANES) {
        vf32 x = word_value(integers, vu8_load(r.scores + at, 0));
        x = (scaled && edges ? x - offset : x) * factor;
        if (scaled)
            x *= widen(TK_F32, scales + at, 0);
        if (edges && w->softcap > 0)
            x = capped(x, w->softcap);
        const vi32 places = lane_numbers() + (int32_t)at;
        if (edges)
            x = (vf32)SELECT(vi32,
                             (places >= (int32_t)r.seen.first) & (places < (int32_t)r.seen.end), x,
                             vf32_splat(-INFINITY));
        *most = (largest){most->newer, vf32_max(most->older, x)};
        vu8_store(r.scores + at, 0, (vu8)x);
    }
}

/* Scores are minus infinity where the row does not see. Returns their largest in each lane. A NaN
 * may be missed, but makes the row's sum NaN whatever the largest is. */
INLINE vf32 score(bool integers, bool scaled, const weighing *w, int row, score_row r)
{
    largest most = {vf32_splat(-INFINITY), vf32_splat(-INFINITY)};
    const bool plain = r.whole || (w->softcap == 0 && !w->offsets && r.seen.first == r.span.first);
    const int64_t edge = plain ? r.seen.end & -LANES : r.span.first;
    score_span(integers, scaled, false, w, row, r, (range){r.span.first, edge}, &most);
    if (!r.whole)
        score_span(integers, scaled, true, w, row, r, (range){edge, r.span.end}, &most);
    return vf32_max(most.older, most.newer);
}

/* ---- Weights ---- */

INLINE void weigh_vectors(bool integers, bool scaled, int count, uint32_t *scores,
                          const float *scales, float max, vf32 sums[SUM_VECTORS], vi32 *top)
{
    vf32 x[MOST_POWERS] = {{0}}, powers[MOST_POWERS];
    UNROLLED
    for (int k = 0; k < count; k++)
        x[k] = widen(TK_F32, scores, k) - max;
    exp2_unmasked_each(powers, x, count);
    UNROLLED
    for (int k = 0; k < count; k++) {
        const vi32 counts = ~exp2_vanishes(x[k]);
        const vf32 e = (vf32)((vi32)powers[k] & counts);
        const vi32 weight = scaled ? (vi32)(e * widen(TK_F32, scales, k)) & counts : (vi32)e;
        sums[k % SUM_VECTORS] += e;
        if (integers)
            *top = vi32_max(*top, weight & INT32_MAX);
        vu8_store(scores, k, (vu8)weight);
    }
}

/* They include the values' scales. Returns the sum without those. */
INLINE vf32 weigh_row(bool integers, bool scaled, const weighing *w, int row, score_row r,
                      float max, vi32 *absmax)
{
    const float *scales = scaled ? token_scales_of(w, OF_VALUES, row) : NULL;
    vf32 sums[SUM_VECTORS] = {{0}};
    vi32 top = {0};
    int64_t at = r.span.first;
    UNROLLED
    for (int count = MOST_POWERS; count >= SUM_VECTORS; count /= 2)
        for (; at + count * LANES <= r.span.end; at += count * LANES)
            weigh_vectors(integers, scaled, count, r.scores + at, scaled ? scales + at : NULL, max,
                          sums, &top);
    *absmax = top;
    return join_sums(sums);
}

/* Pairs of int16 for the whole chunk, since a product takes rows together that see differently. */
INLINE void round_weights(score_row r, float multiplier)
{
    UNROLLED
    for (int64_t i = 0; i < CHUNK / (2 * LANES); i++)
        vu8_store(r.scores, i,
                  i * 2 * LANES >= r.span.first && i * 2 * LANES < r.span.end
                      ? (vu8)round_to_int16(r.scores, i, vf32_splat(multiplier))
                      : vu8_splat(0));
}

INLINE score_row score_row_of(bool integers, bool whole, const weighing *w, const chunk_rows *rows,
                              int row)
{
    const int64_t grain = integers && 2 * LANES > PARTIAL_SUMS ? 2 * LANES : PARTIAL_SUMS;
    const range seen = whole ? (range){0, CHUNK} : (range){rows->first[row], rows->end[row]};
    return (score_row){w->scores + row * CHUNK,
                       seen,
                       {seen.first & -grain, (seen.end + grain - 1) & -grain},
                       whole};
}

/* Up to LANES rows. If they are `whole`, each sees all of the chunk, and there are no cap and no
 * offsets. */
INLINE void weigh_rows(bool integers, bool scaled, bool whole, const weighing *w, chunk_rows *rows,
                       int first, int count)
{
    vi32 tops[LANES];
    vf32 sums[LANES];
    for (int i = 0; i < count; i++) {
        const score_row r = score_row_of(integers, whole, w, rows, first + i);
        tops[i] = ordered_bits((vi32)(w->integer_scores ? score(true, scaled, w, first + i, r)
                                                        : score(false, scaled, w, first + i, r)));
    }
    vu8_store(rows->max + first, 0, (vu8)ordered_bits(max_each(tops, count)));
    for (int i = 0; i < count; i++)
        sums[i] = weigh_row(integers, scaled, w, first + i,
                            score_row_of(integers, whole, w, rows, first + i), rows->max[first + i],
                            &tops[i]);
    vu8_store(rows->sum + first, 0, (vu8)sum_each(sums, count));
    if (!integers) {
        vu8_store(rows->unit + first, 0, (vu8)vf32_splat(1));
        return;
    }
    const int16_scale scale = int16_scale_of(max_each(tops, count));
    vu8_store(rows->unit + first, 0, (vu8)scale.unit);
    for (int i = 0; i < count; i++)
        round_weights(score_row_of(integers, whole, w, rows, first + i), scale.multiplier[i]);
}

INLINE void weigh(bool integers, const weighing *given, chunk_rows *rows)
{
    const weighing w = *given;
    const bool scaled = w.token_scales[OF_KEYS] != NULL;
    for (int first = 0; first < rows->count; first += LANES) {
        const int count = (int)min64(LANES, rows->count - first);
        const vi32 seen =
            (vi32)vu8_load(rows->end + first, 0) - (vi32)vu8_load(rows->first + first, 0);
        const bool whole = w.softcap == 0 && !w.offsets &&
                           !vu8_any((vu8)((seen != CHUNK) & (lane_numbers() < count)));
        if (whole && scaled)
            weigh_rows(integers, true, true, &w, rows, first, count);
        else if (whole)
            weigh_rows(integers, false, true, &w, rows, first, count);
        else if (scaled)
            weigh_rows(integers, true, false, &w, rows, first, count);
        else
            weigh_rows(integers, false, false, &w, rows, first, count);
    }
}

/* ---- From chunks to outputs ---- */

/* The larger of two maxima, and what each one's side is multiplied by to come under it. */
typedef struct rescaling {
    vf32 max, first, second;
} rescaling;

INLINE rescaling rescale(vf32 first, vf32 second)
{
    const vf32 max = (vf32)SELECT(vi32, second > first, second, first);
    return (rescaling){max, exp2_of(first - max), exp2_of(second - max)};
}

static void merge(float *max, float *sum, chunk_rows *rows)
{
    for (int i = 0; i * LANES < rows->count; i++) {
        const vi32 sees = ((vi32)vu8_load(rows->first, i) < (vi32)vu8_load(rows->end, i)) &
                          (lane_numbers() < rows->count - i * LANES);
        const vf32 old_max = widen(TK_F32, max, i), old_sum = widen(TK_F32, sum, i);
        const rescaling r = rescale(old_max, widen(TK_F32, rows->max, i));
        const vf32 new_sum = vf32_fma(widen(TK_F32, rows->sum, i), r.second, old_sum * r.first);
        vu8_store(max, i, SELECT(vu8, sees, r.max, old_max));
        vu8_store(sum, i, SELECT(vu8, sees, new_sum, old_sum));
        vu8_store(rows->kept, i, (vu8)r.first);
        vu8_store(rows->added, i, (vu8)(widen(TK_F32, rows->unit, i) * r.second));
    }
}

INLINE void fold(bool integers, float *sums, int64_t pitch, const uint32_t *words,
                 int64_t words_pitch, const chunk_rows *rows)
{
    for (int row = 0; row < rows->count; row++, sums += pitch, words += words_pitch) {
        if (rows->first[row] == rows->end[row])
            continue;
        const vf32 added = vf32_splat(rows->added[row]), kept = vf32_splat(rows->kept[row]);
#pragma GCC unroll 4
        for (int64_t i = 0; i < pitch / LANES; i++)
            fold_vector(sums, i, word_value(integers, vu8_load(words, i)), added, kept);
    }
}

/* The reciprocals of LANES rows' denominators. */
INLINE vf32 shares_of(const finishing *f, int first)
{
    const vf32 sum = widen(TK_F32, f->sum + first, 0);
    if (!f->sinks)
        return 1.0f / sum;
    const rescaling r =
        rescale(widen(TK_F32, f->max + first, 0), widen(TK_F32, f->sinks + first, 0) * 1.44269502f);
    return r.first / vf32_fma(sum, r.first, r.second);
}

INLINE void finish(bool integers, float *sums, int64_t pitch, int count, const finishing *given)
{
    const finishing f = *given;
    float shares[LANES];
    for (int row = 0; row < count; row++, sums += pitch) {
        if (row % LANES == 0)
            vu8_store(shares, 0, (vu8)shares_of(&f, row));
        const float sum = f.sum[row], share = shares[row % LANES];
        if (sum == 0)
            continue;
        const int together = integers ? 4 : 1;
        for (int64_t i = 0; i < pitch / LANES; i += together) {
            vu32 words[4];
            UNROLLED
            for (int k = 0; k < together; k++)
                words[k] = (vu32)vu8_load(sums, i + k);
            if (integers)
                to_channel_order(words);
            UNROLLED
            for (int k = 0; k < together; k++) {
                vf32 v = (vf32)words[k];
                if (f.zero_points)
                    v -= widen(TK_F32, f.zero_points, i + k) * sum;
                v *= share;
                if (f.scales)
                    v *= widen(TK_F32, f.scales, i + k);
                vu8_store(sums, i + k, (vu8)v);
            }
        }
    }
}

#endif
