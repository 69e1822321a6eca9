/* Products of a few rows with a cache of int8, which is too little work to repay packing it.
 * Integer sums come out the same in any order. */
#ifndef KERNELS_ATTENTION_DIRECT_INT8_H
#define KERNELS_ATTENTION_DIRECT_INT8_H

#include "kernels/attention/product.h"

enum {
    INT8_ROWS = 4,
    TOGETHER = VECTOR_REGISTERS / 2 / INT8_ROWS, /* vectors of sums that a row may keep */
};

INLINE vi32 add_neighbours(vi32 a, vi32 b)
{
    a = settled(a);
    b = settled(b);
    return (vi32)(vu32_evens((vu32)a, (vu32)b) + vu32_odds((vu32)a, (vu32)b));
}

/* `count` times 16 channels of TOGETHER in every four positions. Each group of 16 bytes in a vector
 * is another position's, so no sum crosses groups. */
INLINE void multiply_groups(int rows, int count, vi32 sums[INT8_ROWS][TOGETHER],
                            const uint32_t *queries, int64_t pitch, const char *start,
                            const int64_t *offsets)
{
    vu8 codes[TOGETHER][2];
    UNROLLED
    for (int i = 0; i < TOGETHER; i++)
        load_every_fourth(codes[i], count, start, offsets + i);
    UNROLLED
    for (int half = 0; half < 2 * count; half++) {
        vu8 keys[TOGETHER];
        UNROLLED
        for (int i = 0; i < TOGETHER; i++)
            keys[i] = half % 2 ? odd_bytes((vu32)codes[i][half / 2])
                               : even_bytes((vu32)codes[i][half / 2]);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            const vu8 query = vu8_load_groups(queries + row * pitch + 4 * half);
            UNROLLED
            for (int i = 0; i < TOGETHER; i++)
                add_product(&sums[row][i], query, keys[i]);
        }
    }
}

/* All their channels. Each score is left in two lanes. */
INLINE void multiply_positions(int rows, vi32 scores[INT8_ROWS][2], int first, const product *p,
                               const cache_rows *from, int64_t at, lookahead *ahead)
{
    enum { POSITIONS = TOGETHER * LANES / 4 };
    const int64_t pitch = p->pitch, *offsets = from->offsets + at;
    const uint64_t channels = (uint64_t)from->channels;
    const uint32_t *queries = p->words;
    const char *start = from->start;
    vi32 sums[INT8_ROWS][TOGETHER];
    UNROLLED
    for (int i = 0; i < rows * TOGETHER; i++)
        sums[i / TOGETHER][i % TOGETHER] = (vi32){0};
    for (uint64_t i = 0; i < channels / 32; i++, start += 32, queries += 16) {
        UNROLLED
        for (int read = 0; read < 32 * POSITIONS; read += LOOK_BYTES)
            if (i * 32 * POSITIONS % LOOK_BYTES == 0)
                look_ahead(ahead);
        FORGET_LOADS(); /* of the offsets, which do not fit in registers */
        PIN_OFFSET(start);
        if (first == 0)
            ask_for_rows(LANES, 32, start, offsets + LANES, i);
        multiply_groups(rows, 2, sums, queries, pitch, start, offsets + first);
    }
    if (channels % 32 != 0)
        multiply_groups(rows, 1, sums, queries, pitch, start, offsets + first);
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int i = 0; i < TOGETHER; i += 2)
            scores[row][(first + i) / 2] = add_neighbours(sums[row][i], sums[row][i + 1]);
    }
}

INLINE void multiply_int8_keys(int rows, const product *p, const cache_rows *from, lookahead *ahead)
{
    for (int64_t at = from->wanted.first & -LANES; at < from->wanted.end; at += LANES) {
        vi32 scores[INT8_ROWS][2];
        UNROLLED
        for (int first = 0; first < 4; first += TOGETHER)
            multiply_positions(rows, scores, first, p, from, at, ahead);
        UNROLLED
        for (int row = 0; row < rows; row++)
            vu8_store(p->out + row * CHUNK + at, 0,
                      (vu8)add_neighbours(scores[row][0], scores[row][1]));
    }
}

/* Of the four vectors that a step of channels makes, so many from `first` on. */
INLINE void multiply_pairs(int rows, int first, int vectors, const product *p,
                           const cache_rows *from, step s, lookahead *ahead)
{
    enum { ROWS_AHEAD = 14 };
    const int64_t *offsets = from->offsets + (from->wanted.first & -4),
                  *end = from->offsets + from->wanted.end;
    const uint32_t *weights = p->words + (from->wanted.first & -4) / 2;
    const char *start = from->start;
    vi32 sums[INT8_ROWS][4];
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = (vi32){0};
    for (; offsets < end; offsets += 4, weights += 2) {
        PIN_OFFSET(weights);
        if ((uintptr_t)weights / 8 % (uintptr_t)(LOOK_BYTES / (4 * vectors * LANES)) == 0)
            look_ahead(ahead);
        UNROLLED
        for (int pair = 0; pair < 2; pair++) {
            if (first == 0) {
                prefetch_line(TO_L1, start + s.at, offsets[ROWS_AHEAD + 2 * pair]);
                prefetch_line(TO_L1, start + s.at, offsets[ROWS_AHEAD + 2 * pair + 1]);
            }
            vu8 pairs[4];
            pair_values(pairs, start, offsets + 2 * pair, s);
            UNROLLED
            for (int i = 0; i < rows * vectors; i++)
                add_product(&sums[i / vectors][i % vectors],
                            (vu8)vu32_splat(weights[i / vectors * CHUNK + pair]),
                            pairs[first + i % vectors]);
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        vu8 words[4];
        UNROLLED
        for (int k = 0; k < vectors; k++)
            words[k] = (vu8)settled(sums[row][k]);
        put_values(true, vectors, p, row, s.at + first * LANES, words);
    }
}

INLINE void multiply_int8_values(int rows, const product *p, const cache_rows *from,
                                 lookahead *ahead)
{
    const int vectors = rows <= INT8_ROWS / 2 ? 4 : TOGETHER;
    EACH_STEP_ONCE(s, from->channels, STEP, {
        UNROLLED
        for (int first = 0; first < 4; first += vectors)
            multiply_pairs(rows, first, vectors, p, from, s, ahead);
    });
}

INLINE void multiply_direct_int8(int of, const product *p, const cache_rows *from, lookahead *ahead)
{
    const int count = p->count;
    UNROLLED
    for (int rows = 1; rows <= INT8_ROWS; rows++) {
        if (rows == count && of == OF_KEYS)
            multiply_int8_keys(rows, p, from, ahead);
        else if (rows == count)
            multiply_int8_values(rows, p, from, ahead);
    }
}

#endif
