/* attention's smaller stages, and the tables of them all. */
#define COMPACT_IF_PORTABLE
#include "kernels/attention/direct_floats.h"
#include "kernels/attention/direct_int8.h"
#include "kernels/attention/softmax.h"

/* ---- Queries and scales ---- */

static void scale(float *values, const float *scales, int64_t count)
{
    for (int64_t i = 0; i < count / LANES; i++)
        vu8_store(values, i, (vu8)(widen(TK_F32, values, i) * widen(TK_F32, scales, i)));
}

static void invert(float *values, int64_t count)
{
    for (int64_t i = 0; i < ceil_div(count, LANES); i++)
        vu8_store(values, i, (vu8)(1.0f / widen(TK_F32, values, i)));
}

static float round_query(uint32_t *words, float *values, int64_t count)
{
    vi32 top = {0};
    for (int64_t i = 0; i < count / LANES; i++)
        top = vi32_max(top, magnitude_bits(widen(TK_F32, values, i)));
    const int16_scale s = int16_scale_of((vi32)vu32_splat((uint32_t)vi32_max_across(top)));
    for (int64_t i = 0; i < count / (2 * LANES); i++)
        vu8_store(words, i, (vu8)round_to_int16(values, i, s.multiplier));
    for (int64_t i = 0; i < count / 2; i += 8) { /* into the order of the keys' words */
        const vu32 low = (vu32)vu8_load_groups(words + i),
                   high = (vu32)vu8_load_groups(words + i + 4);
        vu8_store_group(words + i, (vu8)vu16_lows(low, high), 0);
        vu8_store_group(words + i + 4, (vu8)vu16_highs(low, high), 0);
    }
    for (int64_t i = 0; i < count / LANES; i++)
        vu8_store(values, i,
                  (vu8) __builtin_convertvector(vf32_round(widen(TK_F32, values, i) * s.multiplier),
                                                vf32));
    return s.unit[0];
}

static void merge(float *max, float *sum, chunk_rows *rows)
{
    merge_rows(max, sum, rows);
}

/* ---- For each kind of word ---- */

#define MULTIPLY(kind, integers, part, of)                                                       \
    static void multiply_##kind##_by_##part(const product *p, const uint32_t *strip, int64_t at, \
                                            int64_t channels, lookahead *ahead)                  \
    {                                                                                            \
        multiply_strip(integers, of, p, strip, at, channels, ahead);                             \
    }
#define WORD_STAGES(kind, integers)                                                      \
    MULTIPLY(kind, integers, keys, OF_KEYS)                                              \
    MULTIPLY(kind, integers, values, OF_VALUES)                                          \
    static void weigh_##kind(const weighing *w, chunk_rows *rows)                        \
    {                                                                                    \
        weigh(integers, w, rows);                                                        \
    }                                                                                    \
    static void fold_##kind(float *sums, int64_t pitch, const uint32_t *words,           \
                            int64_t words_pitch, const chunk_rows *rows)                 \
    {                                                                                    \
        fold(integers, sums, pitch, words, words_pitch, rows);                           \
    }                                                                                    \
    static void finish_##kind(float *sums, int64_t pitch, int count, const finishing *f) \
    {                                                                                    \
        finish(integers, sums, pitch, count, f);                                         \
    }                                                                                    \
    static const word_stages kind = {                                                    \
        .per_word = (integers) ? 2 : 1,                                                  \
        .multiply = {multiply_##kind##_by_keys, multiply_##kind##_by_values},            \
        .weigh = weigh_##kind,                                                           \
        .fold = fold_##kind,                                                             \
        .finish = finish_##kind,                                                         \
    };
WORD_STAGES(int16_pairs, true)
WORD_STAGES(floats, false)

/* ---- For each dtype of cache ---- */

#define EACH_CACHE(X) X(INT8) X(E4M3FN) X(E5M2) X(HIFLOAT8) X(F16) X(BF16) X(F32) X(Q8_0) X(Q4_0)

/* A direct product keeps the lookahead in registers. */
#define READERS(cache, part, of)                                                           \
    static void pack_##cache##_##part(uint32_t *strip, const cache_rows *from, int64_t at, \
                                      lookahead *ahead)                                    \
    {                                                                                      \
        if (TK_##cache == TK_INT8)                                                         \
            pack_int8_##part(strip, from, at, ahead);                                      \
        else                                                                               \
            pack_float_##part(TK_##cache, strip, from, at, ahead);                         \
    }                                                                                      \
    static void direct_##cache##_##part(const product *p, const cache_rows *from,          \
                                        lookahead *ahead)                                  \
    {                                                                                      \
        lookahead own = *ahead;                                                            \
        if (TK_##cache == TK_INT8)                                                         \
            multiply_direct_int8(of, p, from, &own);                                       \
        else                                                                               \
            multiply_direct_floats(TK_##cache, of, p, from, &own);                         \
        *ahead = own;                                                                      \
    }
#define CACHE_STAGES(cache)                                                  \
    READERS(cache, keys, OF_KEYS)                                            \
    READERS(cache, values, OF_VALUES)                                        \
    static const cache_stages for_##cache = {                                \
        .words = TK_##cache == TK_INT8 ? &int16_pairs : &floats,             \
        .pack = {pack_##cache##_keys, pack_##cache##_values},                \
        .multiply_direct = {direct_##cache##_keys, direct_##cache##_values}, \
    };
EACH_CACHE(CACHE_STAGES)

extern const driver tk_attention_driver;
extern const float_row_stages FOR_BASE_TARGET(float_rows);

#define ENTRY(cache) [TK_##cache] = &for_##cache,
static const attention_stages stages = {
    .floats = &FOR_BASE_TARGET(float_rows),
    .caches = {EACH_CACHE(ENTRY)},
    .scale = scale,
    .invert = invert,
    .round_query = round_query,
    .merge = merge,
};

/* Keys and values each choose their own stages, so one kernel serves every key. */
const kernel_table FOR_TARGET(attention) = {0, &(const kernel){0, &tk_attention_driver, &stages},
                                            1};
