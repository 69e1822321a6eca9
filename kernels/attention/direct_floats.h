/* Products of a few rows with a cache that becomes floats, which is too little work to repay
 * packing it. Each sum has the order that it has in a packed product. */
#ifndef KERNELS_ATTENTION_DIRECT_FLOATS_H
#define KERNELS_ATTENTION_DIRECT_FLOATS_H

#include "kernels/attention/key_columns.h"

/* The rows that take two vectors of sums each in half of the registers. */
enum { FLOAT_ROWS = VECTOR_REGISTERS / 4 };

/* A product of more than four rows is one of FLOAT_ROWS, in which the last is repeated. */
INLINE int row_of(int i, int rows, int count)
{
    return rows <= 4 || i < count ? i : count - 1;
}

/* A lane is a position. Two vectors of them keep enough sums in flight. */
INLINE void multiply_float_keys(tk_dtype cache, int rows, int count, const product *p,
                                const cache_rows *from, lookahead *ahead)
{
    const int64_t pitch = p->pitch, channels = from->channels;
    for (int64_t at = from->wanted.first & -2 * LANES; at < from->wanted.end; at += 2 * LANES) {
        key_columns keys[2];
        keys[0] = columns_of(cache, from, at, 0, ahead);
        keys[1] = columns_of(cache, from, at + LANES, 1, ahead);
        const float *queries[FLOAT_ROWS];
        vf32 sums[FLOAT_ROWS][2];
        UNROLLED
        for (int row = 0; row < rows; row++) {
            queries[row] = (const float *)p->words + row_of(row, rows, count) * pitch;
            sums[row][0] = sums[row][1] = vf32_splat(0);
        }
        for (int64_t c = 0; c < channels; c += 4) {
            if (c * LANES * paced_bytes(cache) % LOOK_BYTES == 0)
                look_ahead(TO_L1, ahead);
            const vf32 scales[] = {load_key_scales(cache, keys[0], c),
                                   load_key_scales(cache, keys[1], c)};
            UNROLLED
            for (int j = 0; j < 4; j++) {
                const vf32 k[] = {load_keys(cache, &keys[0], scales[0]),
                                  load_keys(cache, &keys[1], scales[1])};
                UNROLLED
                for (int i = 0; i < 2 * rows; i++)
                    sums[i / 2][i % 2] =
                        vf32_fma(vf32_splat(queries[i / 2][j]), k[i % 2], sums[i / 2][i % 2]);
            }
            UNROLLED
            for (int row = 0; row < rows; row++) {
                queries[row] += 4;
                PIN_OFFSET(queries[row]);
            }
        }
        UNROLLED
        for (int i = 0; i < 2 * rows; i++) {
            vf32 sum = sums[i / 2][i % 2];
            PIN(sum);
            vu8_store(p->out + row_of(i / 2, rows, count) * CHUNK + at, i % 2, (vu8)sum);
        }
    }
}

/* A lane is a channel. The rows see the same positions. */
INLINE void multiply_channels(tk_dtype cache, int rows, int count, int vectors, const product *p,
                              int row, const cache_rows *from, int64_t channel, lookahead *ahead)
{
    enum { ROWS_AHEAD = 8 };
    const int64_t bytes = vectors * LANES * paced_bytes(cache), *offsets = from->offsets;
    const char *start = from->start + bytes_before(cache, channel);
    const unsigned within = (unsigned)(channel & (BLOCK_CHANNELS - 1) & -vectors * LANES);
    const float *weights[FLOAT_ROWS];
    UNROLLED
    for (int i = 0; i < rows; i++)
        weights[i] = (const float *)p->words + (row + row_of(i, rows, count)) * CHUNK;
    const int64_t pitch = p->out_pitch;
    uint32_t *out = p->out + row * pitch + channel;
    vf32 sums[FLOAT_ROWS][4];
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = vf32_splat(0);
    for (int64_t at = p->rows->first[row], end = p->rows->end[row]; at < end; at++) {
        if (at % (LOOK_BYTES / bytes) == 0)
            look_ahead(TO_L1, ahead);
        prefetch(TO_L1, start, offsets[at + ROWS_AHEAD], bytes);
        UNROLLED
        for (int k = 0; k < vectors; k++) {
            const vf32 values = load_values(cache, start + offsets[at], within, k);
            UNROLLED
            for (int i = 0; i < rows; i++)
                sums[i][k] = vf32_fma(vf32_splat(weights[i][at]), values, sums[i][k]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows * vectors; i++) {
        vf32 sum = sums[i / vectors][i % vectors];
        PIN(sum);
        vu8_store(out + row_of(i / vectors, rows, count) * pitch, i % vectors, (vu8)sum);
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
    for (int row = 0, count; row < r->count; row += count) {
        for (count = 1;
             row + count < r->count && (of == OF_KEYS || (r->first[row + count] == r->first[row] &&
                                                          r->end[row + count] == r->end[row]));)
            count++;
        UNROLLED
        for (int rows = 1; rows <= FLOAT_ROWS; rows++) {
            const bool fits = rows <= 4 ? count == rows : count > 4 && rows == FLOAT_ROWS;
            if (fits && of == OF_KEYS)
                multiply_float_keys(cache, rows, count, p, from, ahead);
            else if (fits)
                multiply_float_values(cache, rows, count, p, row, from, ahead);
        }
    }
}

#endif
