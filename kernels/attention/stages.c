/* The tables of attention's stages. */
#define COMPACT_IF_PORTABLE
#include "kernels/attention/direct_floats.h"
#include "kernels/attention/direct_int8.h"
#include "kernels/attention/queries.h"
#include "kernels/attention/softmax.h"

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
        .direct_rows = (integers) ? INT8_ROWS : FLOAT_ROWS,                              \
        .multiply = {multiply_##kind##_by_keys, multiply_##kind##_by_values},            \
        .weigh = weigh_##kind,                                                           \
        .fold = fold_##kind,                                                             \
        .finish = finish_##kind,                                                         \
    };
WORD_STAGES(int16_pairs, true)
WORD_STAGES(floats, false)

/* ---- For each dtype of cache ---- */

#define EACH_CACHE(X) X(INT8) X(E4M3FN) X(E5M2) X(HIFLOAT8) X(F16) X(BF16) X(F32) X(Q8_0) X(Q4_0)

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
        if (TK_##cache == TK_INT8)                                                         \
            multiply_direct_int8(of, p, from, ahead);                                      \
        else                                                                               \
            multiply_direct_floats(TK_##cache, of, p, from, ahead);                        \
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
    .read_rows = read_rows,
    .write_rows = write_rows,
    .scale = scale,
    .invert = invert,
    .round_queries = round_queries,
    .merge = merge,
};

/* Keys and values each choose their own stages, so one kernel serves every key. */
const kernel_table FOR_TARGET(attention) = {0, &(const kernel){0, &tk_attention_driver, &stages},
                                            1};
