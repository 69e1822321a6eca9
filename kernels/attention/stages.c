/* attention's product, its other stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/attention/direct_floats.h"
#include "kernels/attention/direct_int8.h"
#include "kernels/attention/softmax.h"

/* ---- The product ---- */

enum { TILE_VECTORS = VECTOR_REGISTERS / 8 };

/* Each kind is kept in its own type. GCC copies a sum in every turn of a loop that casts it. */
typedef struct running_sum {
    vi32 integers;
    vf32 floats;
} running_sum;

INLINE void multiply_add(bool integers, running_sum *sum, vu32 a, vu32 b)
{
    if (integers)
        add_product(&sum->integers, (vu8)a, (vu8)b);
    else
        sum->floats = vf32_fma((vf32)a, (vf32)b, sum->floats);
}

INLINE vu8 bytes_of_sum(bool integers, running_sum sum)
{
    if (integers)
        return (vu8)settled(sum.integers);
    PIN(sum.floats);
    return (vu8)sum.floats;
}

INLINE void multiply_once(bool integers, int rows, running_sum sums[ROW_GROUP][TILE_VECTORS],
                          const uint32_t *words, int64_t pitch, const uint32_t *strip)
{
    vu32 b[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < TILE_VECTORS; v++) {
        b[v] = (vu32)vu8_load(strip, v);
        if (rows > 1)
            PIN(b[v]);
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        const vu32 a = vu32_splat(words[row * pitch]);
        UNROLLED
        for (int v = 0; v < TILE_VECTORS; v++) {
            multiply_add(integers, &sums[row][v], a, b[v]);
        }
    }
}

INLINE void multiply_rows(bool integers, int rows, const product *p, lookahead *ahead)
{
    const int64_t pitch = p->row_pitch;
    for (int64_t column = 0; column < p->width; column += TILE_VECTORS * LANES) {
        running_sum sums[ROW_GROUP][TILE_VECTORS];
        UNROLLED
        for (int i = 0; i < rows * TILE_VECTORS; i++)
            sums[i / TILE_VECTORS][i % TILE_VECTORS] = (running_sum){{0}};
        const uint32_t *words = p->rows + p->depth.first, *end = p->rows + p->depth.end;
        const uint32_t *strip = p->strip + p->depth.first * STRIP_WORDS + column;
        const uint32_t *pause = words;
        for (; words < end; words++, strip += STRIP_WORDS) {
            if (words == pause && look_ahead(ahead))
                pause += 256 / (TILE_VECTORS * LANES);
            multiply_once(integers, rows, sums, words, pitch, strip);
        }
        uint32_t *out = p->out + column;
        const int64_t out_pitch = p->out_pitch;
        UNROLLED
        for (int i = 0; i < rows * TILE_VECTORS; i++)
            vu8_store(out + i / TILE_VECTORS * out_pitch, i % TILE_VECTORS,
                      bytes_of_sum(integers, sums[i / TILE_VECTORS][i % TILE_VECTORS]));
    }
}

INLINE void multiply(bool integers, const product *p, lookahead *ahead)
{
    if (p->count == 4)
        multiply_rows(integers, 4, p, ahead);
    else if (p->count == 3)
        multiply_rows(integers, 3, p, ahead);
    else if (p->count == 2)
        multiply_rows(integers, 2, p, ahead);
    else
        multiply_rows(integers, 1, p, ahead);
}

/* ---- Queries and scales ---- */

INLINE float prepare(bool integers, uint32_t *words, float *values, const float *scales,
                     int64_t count)
{
    vi32 top = {0};
    for (int64_t i = 0; i < count / LANES; i++) {
        const vf32 v =
            scales ? widen(TK_F32, values, i) * widen(TK_F32, scales, i) : widen(TK_F32, values, i);
        top = vi32_max(top, magnitude_bits(v));
        vu8_store(values, i, (vu8)v);
        if (!integers)
            vu8_store(words, i, (vu8)v);
    }
    if (!integers)
        return 1;

    const int16_scale scale = int16_scale_of((vi32)vu32_splat((uint32_t)vi32_max_across(top)));
    for (int64_t i = 0; i < count / (2 * LANES); i++)
        vu8_store(words, i, (vu8)round_to_int16(values, i, scale.multiplier));
    for (int64_t i = 0; i < count / 2; i += 8) { /* into the order of the keys' words */
        const vu32 low = (vu32)vu8_load_groups(words + i),
                   high = (vu32)vu8_load_groups(words + i + 4);
        vu8_store_group(words + i, (vu8)vu16_lows(low, high), 0);
        vu8_store_group(words + i + 4, (vu8)vu16_highs(low, high), 0);
    }
    for (int64_t i = 0; i < count / LANES; i++)
        vu8_store(values, i,
                  (vu8) __builtin_convertvector(
                      vf32_round(widen(TK_F32, values, i) * scale.multiplier), vf32));
    return scale.unit[0];
}

static void invert(float *values, int64_t count)
{
    for (int64_t i = 0; i < ceil_div(count, LANES); i++)
        vu8_store(values, i, (vu8)(1.0f / widen(TK_F32, values, i)));
}

/* ---- One list makes both the functions and the table's rows ---- */

#define ARITHMETIC(kind, integers)                                                          \
    static float prepare_##kind(uint32_t *words, float *values, const float *scales,        \
                                int64_t count)                                              \
    {                                                                                       \
        return prepare(integers, words, values, scales, count);                             \
    }                                                                                       \
    static void multiply_##kind(const product *p, lookahead *ahead)                         \
    {                                                                                       \
        multiply(integers, p, ahead);                                                       \
    }                                                                                       \
    static void weigh_##kind(const weighing *w)                                             \
    {                                                                                       \
        weigh(integers, w);                                                                 \
    }                                                                                       \
    static void fold_##kind(const weighing *w, float *sums, int64_t pitch)                  \
    {                                                                                       \
        fold(integers, w, sums, pitch);                                                     \
    }                                                                                       \
    static void finish_##kind(float *sums, int64_t pitch, float max, float sum, float sink, \
                              const float *scales, const float *zero_points)                \
    {                                                                                       \
        finish(integers, sums, pitch, max, sum, sink, scales, zero_points);                 \
    }
ARITHMETIC(integers, true)
ARITHMETIC(floats, false)

#define EACH_CACHE(X) \
    X(INT8, integers) \
    X(E4M3FN, floats) X(E5M2, floats) X(HIFLOAT8, floats) X(F16, floats) X(BF16, floats)

#define READERS_OF(cache, part, of)                                                               \
    static void pack_##cache##_##part(uint32_t *to, const band *from, int64_t channels,           \
                                      lookahead *ahead)                                           \
    {                                                                                             \
        if (TK_##cache == TK_INT8)                                                                \
            pack_int8_##part(to, *from, channels, ahead);                                         \
        else                                                                                      \
            pack_float_##part(TK_##cache, to, *from, channels, ahead);                            \
    }                                                                                             \
    static void direct_##cache##_##part(const product *p, const band_run *from, lookahead *ahead) \
    {                                                                                             \
        if (TK_##cache == TK_INT8)                                                                \
            multiply_direct_int8(of, p, from, ahead);                                             \
        else                                                                                      \
            multiply_direct_floats(TK_##cache, of, p, from, ahead);                               \
    }
#define READERS(cache, kind) READERS_OF(cache, keys, OF_KEYS) READERS_OF(cache, values, OF_VALUES)
EACH_CACHE(READERS)

extern const driver tk_attention_driver;
extern const float_row_stages FOR_BASE_TARGET(float_rows);

#define ROW(cache, kind)                                                         \
    {KEY_FIELD(ATTENTION_CACHE_SHIFT, TK_##cache), &tk_attention_driver,         \
     &(const attention_stages){&FOR_BASE_TARGET(float_rows),                     \
                               TK_##cache == TK_INT8 ? 2 : 1,                    \
                               prepare_##kind,                                   \
                               invert,                                           \
                               {pack_##cache##_keys, pack_##cache##_values},     \
                               multiply_##kind,                                  \
                               {direct_##cache##_keys, direct_##cache##_values}, \
                               weigh_##kind,                                     \
                               fold_##kind,                                      \
                               finish_##kind}},
static const kernel kernels[] = {EACH_CACHE(ROW)};

const kernel_table FOR_TARGET(attention) = {KEY_FIELD(ATTENTION_CACHE_SHIFT, 63), kernels,
                                            COUNT_OF(kernels)};
