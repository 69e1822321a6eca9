/* The stages that bring queries and scales in, and take outputs out. */
#ifndef KERNELS_ATTENTION_QUERIES_H
#define KERNELS_ATTENTION_QUERIES_H

#include "kernels/attention/softmax.h"

INLINE void read_rows_of(tk_dtype dtype, float *to, int64_t pitch, const float_rows *from)
{
    const int64_t channels = from->channels, ahead = from->ahead, size = dtype_bytes(dtype);
    for (int row = 0, count = from->count; row < count; row++, to += pitch) {
        const char *start = from->starts[row];
        for (int64_t at = 0; at < channels; at += 16) {
            prefetch_line(TO_L1, start + at * size, ahead);
            UNROLLED
            for (int k = 0; k < 16 / LANES; k++)
                vu8_store(to + at, k, (vu8)widen(dtype, start + at * size, k));
        }
    }
}

static void read_rows(float *to, int64_t pitch, const float_rows *from)
{
    if (from->dtype == TK_F32)
        read_rows_of(TK_F32, to, pitch, from);
    else if (from->dtype == TK_F16)
        read_rows_of(TK_F16, to, pitch, from);
    else
        read_rows_of(TK_BF16, to, pitch, from);
}

/* A step, or as much of one as these vectors are. */
INLINE void write_vectors(tk_dtype dtype, int vectors, char *to, const float *from, int64_t ahead)
{
    const int64_t bytes = vectors * LANES * dtype_bytes(dtype);
    vf32 v[4];
    vu8 results[4];
    UNROLLED
    for (int k = 0; k < 4; k++)
        v[k] = widen(TK_F32, from, k % vectors);
    narrow(dtype, v, results);
    prefetch(FOR_STORES, to, ahead, bytes);
    UNROLLED
    for (int k = 0; k < bytes / VECTOR_BYTES; k++)
        vu8_store(to, k, results[k]);
    if (bytes < VECTOR_BYTES)
        memcpy(to, results, (size_t)bytes);
}

INLINE void write_rows_of(tk_dtype dtype, const float_rows *to, const float *from, int64_t pitch)
{
    const int64_t channels = to->channels, ahead = to->ahead;
    for (int row = 0, count = to->count; row < count; row++, from += pitch) {
        char *start = to->starts[row];
        int64_t at = 0;
        UNROLLED
        for (int vectors = 4; vectors >= 16 / LANES; vectors /= 2)
            for (; at + vectors * LANES <= channels; at += vectors * LANES)
                write_vectors(dtype, vectors, start + at * dtype_bytes(dtype), from + at, ahead);
    }
}

static void write_rows(const float_rows *to, const float *from, int64_t pitch)
{
    if (to->dtype == TK_F32)
        write_rows_of(TK_F32, to, from, pitch);
    else if (to->dtype == TK_F16)
        write_rows_of(TK_F16, to, from, pitch);
    else
        write_rows_of(TK_BF16, to, from, pitch);
}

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

INLINE void round_query(uint32_t *words, float *values, int64_t count, vf32 multiplier, bool keeps)
{
    for (int64_t i = 0; i < count / (2 * LANES); i += 2) { /* in the order of the keys' words */
        const int64_t last = min64(i + 1, count / (2 * LANES) - 1);
        const vu32 a = (vu32)round_to_int16(values, i, multiplier),
                   b = (vu32)round_to_int16(values, last, multiplier);
#if VECTOR_BYTES == 16
        vu8_store(words, i, (vu8)vu16_lows(a, b));
        vu8_store(words, last, (vu8)vu16_highs(a, b));
#else
        const vu32 lanes = (vu32)lane_numbers(),
                   order = lanes / 8 * 8 + lanes % 4 * 2 + lanes / 4 % 2;
        vu8_store(words, i, (vu8)vu32_permute(halves_parted(a), order));
        vu8_store(words, last, (vu8)vu32_permute(halves_parted(b), order));
#endif
    }
    for (int64_t i = 0; keeps && i < count / LANES; i++)
        vu8_store(values, i,
                  (vu8)word_value(true, (vu8)vf32_round(widen(TK_F32, values, i) * multiplier)));
}

static void round_queries(uint32_t *words, float *units, float *values, int64_t pitch, int count,
                          bool keeps)
{
    for (int first = 0; first < count; first += LANES) {
        const int rows = (int)min64(LANES, count - first);
        vi32 tops[LANES];
        for (int row = 0; row < rows; row++) {
            vi32 top = {0};
            for (int64_t i = 0; i < pitch / LANES; i++)
                top =
                    vi32_max(top, magnitude_bits(widen(TK_F32, values + (first + row) * pitch, i)));
            tops[row] = top;
        }
        const int16_scale s = int16_scale_of(max_each(tops, rows));
        vu8_store(units + first, 0, (vu8)s.unit);
        for (int row = 0; row < rows; row++)
            round_query(words + (first + row) * pitch / 2, values + (first + row) * pitch, pitch,
                        vf32_splat(s.multiplier[row]), keeps);
    }
}

#endif
