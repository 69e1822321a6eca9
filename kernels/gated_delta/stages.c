/* gated_delta's stages. The state is read and written once for a token: the pass that updates a row
 * also multiplies it by this token's query and by the next token's key. */
#define COMPACT_IF_PORTABLE
#include <math.h>

#include "kernels/gated_delta/gated_delta_stages.h"
#include "kernels/vector/activations.h"
#include "kernels/vector/sums.h"

enum {
    ROWS = 4 / SUM_VECTORS, /* at a time: two products of each make eight chains */
    STATE_PREFETCH_BYTES = 8192,
};

static void normalize(float *row, int64_t count, float eps)
{
    vf32 sums[SUM_VECTORS] = {{0}};
    for (int64_t at = 0; at < count; at += PARTIAL_SUMS) {
        UNROLLED
        for (int j = 0; j < SUM_VECTORS; j++)
            sums[j] = vf32_fma(widen(TK_F32, row + at, j), widen(TK_F32, row + at, j), sums[j]);
    }
    const float factor = 1 / sqrtf(sum_across(sums) + eps);
    for (int64_t i = 0; i < count / LANES; i++)
        vu8_store(row, i, (vu8)(widen(TK_F32, row, i) * factor));
}

/* relu(a) + log(1 + e), for e = exp(-|a|). The logarithm is 2 atanh(z), where z is at most 1/3. */
INLINE vf32 softplus(vf32 a)
{
    const vf32 e = exp2_of((vf32)magnitude_bits(a) * -GATE_LOG2E), z = e / (e + 2);
    vf32 series = vf32_splat(2.0f / 13);
    UNROLLED
    for (int n = 11; n > 0; n -= 2)
        series = vf32_fma(z * z, series, vf32_splat(2.0f / (float)n));
    return vf32_fma(z, series, relu(a));
}

static void activate_gates(delta_chunk *c, float g_scale, float g_bias)
{
    for (int64_t i = 0; i * LANES < c->tokens; i++) {
        vu8_store(c->decay, i, (vu8)(softplus(widen(TK_F32, c->decay, i) + g_bias) * g_scale));
        vu8_store(c->beta, i, (vu8)sigmoid(widen(TK_F32, c->beta, i)));
    }
}

static void exponentiate(delta_chunk *c)
{
    for (int64_t i = 0; i * LANES < c->tokens; i++)
        vu8_store(c->decay, i,
                  (vu8)exp2_of(vf32_min(vf32_splat(64), widen(TK_F32, c->decay, i) * GATE_LOG2E)));
}

/* What a pass over the state does. */
enum { UPDATES = 1, RECALLS = 2 };

/* ROWS rows. UPDATES takes them through a token and multiplies them by its query. RECALLS then
 * multiplies them by the next token's key. The products are left for sum_each. */
INLINE void pass_rows(int does, const delta_chunk *c, int64_t token, char *rows, int64_t stride,
                      const float *deltas, vf32 *outs, vf32 *recalled)
{
    const int64_t width = c->width;
    const float *q = c->q + (does & UPDATES ? token * width : 0),
                *k = c->k + (does & UPDATES ? token * width : 0),
                *next = c->k + (token + 1) * width;
    const vf32 decay = vf32_splat(does & UPDATES ? c->decay[token] : 0);
    vf32 by_query[ROWS][SUM_VECTORS], by_key[ROWS][SUM_VECTORS], delta[ROWS];
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        delta[r] = vf32_splat(deltas[r]);
        UNROLLED
        for (int j = 0; j < SUM_VECTORS; j++)
            by_query[r][j] = by_key[r][j] = (vf32){0};
    }
    for (int64_t at = 0; at < width; at += PARTIAL_SUMS) {
        UNROLLED
        for (int j = 0; j < SUM_VECTORS; j++) {
            const vf32 query = widen(TK_F32, q + at, j), key = widen(TK_F32, k + at, j),
                       next_key = does & RECALLS ? widen(TK_F32, next + at, j) : key;
            UNROLLED
            for (int r = 0; r < ROWS; r++) {
                char *place = rows + r * stride + at * 4;
                vf32 s = widen(TK_F32, place, j);
                if (does & UPDATES) {
                    s = vf32_fma(delta[r], key, s * decay);
                    vu8_store(place, j, (vu8)s);
                    by_query[r][j] = vf32_fma(s, query, by_query[r][j]);
                } else if (j == 0) {
                    prefetch_line(TO_L2, place, STATE_PREFETCH_BYTES);
                }
                if (does & RECALLS)
                    by_key[r][j] = vf32_fma(s, next_key, by_key[r][j]);
            }
        }
    }
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        outs[r] = join_sums(by_query[r]);
        recalled[r] = join_sums(by_key[r]);
    }
}

/* sum_each for a whole vector of sums, in one loop that unrolls. v is a queue: the two at its head
 * are joined at its tail. */
INLINE vf32 sum_lanes(vf32 v[LANES])
{
    UNROLLED
    for (int i = 0; i < LANES - 1; i++) {
        const int pair = 2 * i % LANES;
        v[i % LANES] = add_pairs(v[pair], v[pair + 1]);
    }
    return v[LANES - 2];
}

/* The same for LANES rows, from number `row`. What the next token will add to each of them, as a
 * multiple of its key, takes the place of its v. */
INLINE void pass(int does, const delta_chunk *c, int64_t token, char *state, int64_t stride,
                 int64_t row)
{
    const int64_t at = (does & UPDATES ? token * c->height : 0) + row;
    vf32 outs[LANES], recalled[LANES];
    for (int r = 0; r < LANES; r += ROWS)
        pass_rows(does, c, token, state + (row + r) * stride, stride, c->v + at + r, outs + r,
                  recalled + r);
    if (does & RECALLS) {
        float *v = c->v + (token + 1) * c->height + row;
        const vf32 error =
            vf32_fma(vf32_splat(-c->decay[token + 1]), sum_lanes(recalled), widen(TK_F32, v, 0));
        vu8_store(v, 0, (vu8)(error * c->beta[token + 1]));
    }
    if (does & UPDATES)
        vu8_store(c->out + at, 0, (vu8)(sum_lanes(outs) * c->scale));
}

/* A row that has a NaN has shown it in the last output. */
static void settle_rows(const delta_chunk *c, char *state, int64_t stride, int64_t first)
{
    if (!vu8_any((vu8)is_nan(widen(TK_F32, c->out + (c->tokens - 1) * c->height + first, 0))))
        return;
    for (int64_t row = first; row < first + LANES; row++)
        for (int64_t i = 0; i < c->width / LANES; i++) {
            const vf32 s = widen(TK_F32, state + row * stride, i);
            vu8_store(state + row * stride, i, SELECT(vu8, is_nan(s), vu32_splat(F32_NAN), s));
        }
}

/* Two vectors of rows take turns, so that one's sums are ready by the time the other is done. */
static void advance(const delta_chunk *c, char *state, int64_t stride)
{
    for (int64_t first = 0; first < c->height; first += 2 * LANES) {
        const int64_t end = min64(first + 2 * LANES, c->height);
        for (int64_t row = first; row < end; row += LANES)
            pass(RECALLS, c, -1, state, stride, row);
        for (int64_t token = 0; token < c->tokens - 1; token++)
            for (int64_t row = first; row < end; row += LANES)
                pass(UPDATES | RECALLS, c, token, state, stride, row);
        for (int64_t row = first; row < end; row += LANES) {
            pass(UPDATES, c, c->tokens - 1, state, stride, row);
            settle_rows(c, state, stride, row);
        }
    }
}

extern const float_row_stages FOR_TARGET(float_rows);

static const kernel kernels[] = {
    {0, &tk_gated_delta_driver,
     &(const gated_delta_stages){&FOR_TARGET(float_rows), normalize, activate_gates, exponentiate,
                                 advance}}};

const kernel_table FOR_TARGET(gated_delta) = {0, kernels, COUNT_OF(kernels)};
