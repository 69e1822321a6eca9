/* Products of a few rows with a cache that becomes floats, which is too little work to repay
 * packing it. Each sum has the order that it has in a packed product. */
#ifndef KERNELS_ATTENTION_DIRECT_FLOATS_H
#define KERNELS_ATTENTION_DIRECT_FLOATS_H

#include "kernels/attention/product.h"

/* The rows that take two vectors of sums each in half of the registers. */
enum { FLOAT_ROWS = VECTOR_REGISTERS / 4 };

/* A product of more than four rows is one of an even number, in which the last may be repeated. */
INLINE int row_of(int i, int rows, int count)
{
    return rows <= 4 || i < rows - 1 || i < count ? i : count - 1;
}

/* Some rows' products with one or two vectors of positions, as far as the channels have come. */
typedef struct key_sums {
    const float *queries[FLOAT_ROWS];
    vf32 sums[FLOAT_ROWS][2];
} key_sums;

INLINE void start_key_sums(key_sums *k, int rows, int count, const uint32_t *queries, int64_t pitch)
{
    UNROLLED
    for (int row = 0; row < rows; row++) {
        k->queries[row] = (const float *)queries + row_of(row, rows, count) * pitch;
        k->sums[row][0] = k->sums[row][1] = vf32_splat(0);
    }
}

INLINE void add_channel(key_sums *k, int rows, int vectors, int channel, const vf32 *keys)
{
    UNROLLED
    for (int i = 0; i < vectors * rows; i++) {
        vf32 *sum = &k->sums[i / vectors][i % vectors];
        *sum = vf32_fma(splat_float(k->queries[i / vectors] + channel), keys[i % vectors], *sum);
    }
}

INLINE void pass_channels(key_sums *k, int rows, int channels)
{
    UNROLLED
    for (int row = 0; row < rows; row++) {
        k->queries[row] += channels;
        PIN_OFFSET(k->queries[row]);
    }
}

INLINE void store_key_sums(const key_sums *k, int rows, int count, int vectors, uint32_t *out)
{
    UNROLLED
    for (int i = 0; i < vectors * rows; i++) {
        vf32 sum = k->sums[i / vectors][i % vectors];
        PIN(sum);
        vu8_store(out + row_of(i / vectors, rows, count) * CHUNK, i % vectors, (vu8)sum);
    }
}

/* A lane is a position. Two vectors of them keep enough sums in flight. */
INLINE void multiply_float_keys(tk_dtype cache, int rows, int count, const product *p,
                                const cache_rows *from, lookahead *ahead)
{
    const int64_t pitch = p->pitch, channels = from->channels;
    const char *start = from->bands ? NULL : from->start;
    for (int64_t at = from->wanted.first & -2 * LANES; at < from->wanted.end; at += 2 * LANES) {
        key_columns keys[2];
        keys[0] = columns_of(cache, from, at, 0, ahead);
        keys[1] = columns_of(cache, from, at + LANES, 1, ahead);
        const int64_t *later = from->offsets + at + 2 * LANES;
        key_sums k;
        start_key_sums(&k, rows, count, p->words, pitch);
        for (int64_t c = 0; c < channels; c += 4) {
            if (c * LANES * paced_bytes(cache) % LOOK_BYTES == 0)
                look_ahead(ahead);
            if (start)
                ask_for_rows(2 * LANES, 4 * paced_bytes(cache), start + c * paced_bytes(cache),
                             later, (uint64_t)c / 4);
            const vf32 scales[] = {load_key_scales(cache, keys[0], c),
                                   load_key_scales(cache, keys[1], c)};
            UNROLLED
            for (int j = 0; j < 4; j++) {
                const vf32 channel[] = {load_keys(cache, &keys[0], scales[0]),
                                        load_keys(cache, &keys[1], scales[1])};
                add_channel(&k, rows, 2, j, channel);
            }
            pass_channels(&k, rows, 4);
        }
        store_key_sums(&k, rows, count, 2, p->out + at);
    }
}

/* bf16 takes so little decoding that with the widest vectors it is best transposed in registers,
 * between the multiplications. */
INLINE void multiply_bf16_keys(int rows, int count, const product *p, const cache_rows *from,
                               lookahead *ahead)
{
    const int64_t pitch = p->pitch, end = from->wanted.end;
    const uint64_t steps = (uint64_t)from->channels / 8;
    for (int64_t at = from->wanted.first & -LANES; at < end; at += LANES) {
        const int64_t *offsets = from->offsets + at;
        const char *start = from->start;
        key_sums k;
        start_key_sums(&k, rows, count, p->words, pitch);
        for (uint64_t i = 0; i < steps; i++, start += 16) {
            look_ahead(ahead);
            PIN_OFFSET(start);
            ask_for_rows(LANES, 16, start, offsets + LANES, i);
            vu32 words[4];
            load_row_columns(words, start, offsets);
            UNROLLED
            for (int j = 0; j < 8; j++) {
                const vf32 channel = widen_alternate_bf16(words, j / 2, j % 2);
                add_channel(&k, rows, 1, j, &channel);
            }
            pass_channels(&k, rows, 8);
        }
        store_key_sums(&k, rows, count, 1, p->out + at);
    }
}

/* A lane is a channel. The rows see the same positions. */
INLINE void multiply_channels(tk_dtype cache, int rows, int count, int vectors, const product *p,
                              int row, const cache_rows *from, int64_t channel, lookahead *ahead)
{
    enum { ROWS_AHEAD = 16 };
    const int64_t bytes = vectors * LANES * paced_bytes(cache), *offsets = from->offsets;
    const char *start = from->start + bytes_before(cache, channel);
    const unsigned within = (unsigned)(channel & (BLOCK_CHANNELS - 1) & -vectors * LANES);
    vf32 sums[FLOAT_ROWS][4];
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = vf32_splat(0);
    const int64_t first = p->rows->first[row], *end = offsets + p->rows->end[row];
    const float *weights = (const float *)p->words + row * CHUNK + first;
    for (offsets += first; offsets < end; offsets++, weights++) {
        PIN_OFFSET(weights);
        if ((uintptr_t)weights / 4 % (uintptr_t)(LOOK_BYTES / bytes) == 0)
            look_ahead(ahead);
        prefetch(TO_L1, start, offsets[ROWS_AHEAD], bytes);
        const char *position = start + *offsets;
        PIN_OFFSET(position);
        UNROLLED
        for (int k = 0; k < vectors; k++) {
            const vf32 values = load_values(cache, position, within, k);
            UNROLLED
            for (int i = 0; i < rows; i++)
                sums[i][k] = vf32_fma(splat_float(weights + row_of(i, rows, count) * CHUNK), values,
                                      sums[i][k]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        vu8 words[4];
        UNROLLED
        for (int k = 0; k < vectors; k++) {
            vf32 sum = sums[i][k];
            PIN(sum);
            words[k] = (vu8)sum;
        }
        if (row_of(i, rows, count) == i)
            put_values(false, vectors, p, row + i, channel, words);
    }
}

INLINE void multiply_float_values(tk_dtype cache, int rows, int count, const product *p, int row,
                                  const cache_rows *from, lookahead *ahead)
{
    const int most = rows <= FLOAT_ROWS / 2 ? 4 : 2, least = (int)min64(most, LEAST_VECTORS);
    int64_t channel = 0;
    UNROLLED
    for (int vectors = most; vectors >= least; vectors /= 2)
        for (; channel + vectors * LANES <= from->channels; channel += vectors * LANES)
            multiply_channels(cache, rows, count, vectors, p, row, from, channel, ahead);
}

/* A weight of 0 does not hide a NaN, so only rows that see the same values go together. */
INLINE void multiply_direct_floats(tk_dtype cache, int of, const product *p, const cache_rows *from,
                                   lookahead *ahead)
{
    const chunk_rows *r = p->rows;
    for (int row = 0, count; row < p->count; row += count) {
        for (count = 1;
             row + count < p->count && (of == OF_KEYS || (r->first[row + count] == r->first[row] &&
                                                          r->end[row + count] == r->end[row]));)
            count++;
        UNROLLED
        for (int rows = 1; rows <= FLOAT_ROWS; rows++) {
            const bool fits = rows <= 4 ? count == rows : (count + 1) / 2 * 2 == rows;
            if (fits && of == OF_KEYS && cache == TK_BF16 && VECTOR_BYTES == 64 && !from->bands)
                multiply_bf16_keys(rows, count, p, from, ahead);
            else if (fits && of == OF_KEYS)
                multiply_float_keys(cache, rows, count, p, from, ahead);
            else if (fits)
                multiply_float_values(cache, rows, count, p, row, from, ahead);
        }
    }
}

#endif
