/* Products of a few rows with a cache of int8, which is too little work to repay packing it.
 * Integer sums come out the same in any order. */
#ifndef KERNELS_ATTENTION_DIRECT_INT8_H
#define KERNELS_ATTENTION_DIRECT_INT8_H

#include "kernels/attention/product.h"

enum { INT8_ROWS = 4 };

INLINE vi32 add_neighbours(vi32 a, vi32 b)
{
    a = settled(a);
    b = settled(b);
    return (vi32)(vu32_evens((vu32)a, (vu32)b) + vu32_odds((vu32)a, (vu32)b));
}

/* Two of every four positions in LANES, whose addresses fit in registers. Each group of 16 bytes in
 * a vector is another position's, so no sum crosses groups. Each score is left in two lanes. */
INLINE void multiply_two_in_four(int rows, vi32 scores[INT8_ROWS], const product *p,
                                 const cache_rows *from, int64_t at, lookahead *ahead)
{
    const int64_t pitch = p->pitch, channels = from->channels;
    const char *keys[2][LANES / 4];
    vi32 sums[INT8_ROWS][2];
    UNROLLED
    for (int i = 0; i < LANES / 2; i++)
        keys[i % 2][i / 2] = from->start + from->offsets[at + i % 2 + i / 2 * 4];
    UNROLLED
    for (int row = 0; row < rows; row++)
        sums[row][0] = sums[row][1] = (vi32){0};
    const uint32_t *queries = p->words;
    for (int64_t c = 0; c < channels; c += 16, queries += 8) {
        if (c * (LANES / 2) % LOOK_BYTES == 0)
            look_ahead(TO_L2, ahead);
        vu8 halves[2][2];
        UNROLLED
        for (int i = 0; i < 2; i++) {
            const char *groups[LANES / 4];
            UNROLLED
            for (int g = 0; g < LANES / 4; g++)
                groups[g] = keys[i][g] + c;
            const vu32 codes = (vu32)vu8_join_groups(groups);
            halves[i][0] = even_bytes(codes);
            halves[i][1] = odd_bytes(codes);
        }
        UNROLLED
        for (int k = 0; k < 2 * rows; k++) {
            const vu8 query = vu8_load_groups(queries + k % rows * pitch + k / rows * 4);
            add_product(&sums[k % rows][0], query, halves[0][k / rows]);
            add_product(&sums[k % rows][1], query, halves[1][k / rows]);
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++)
        scores[row] = add_neighbours(sums[row][0], sums[row][1]);
}

INLINE void multiply_int8_keys(int rows, const product *p, const cache_rows *from, lookahead *ahead)
{
    for (int64_t at = from->wanted.first & -LANES; at < from->wanted.end; at += LANES) {
        vi32 scores[2][INT8_ROWS];
        multiply_two_in_four(rows, scores[0], p, from, at, ahead);
        multiply_two_in_four(rows, scores[1], p, from, at + 2, ahead);
        UNROLLED
        for (int row = 0; row < rows; row++)
            vu8_store(p->out + row * CHUNK + at, 0,
                      (vu8)add_neighbours(scores[0][row], scores[1][row]));
    }
}

INLINE void multiply_int8_values(int rows, const product *p, int first_row, const cache_rows *from,
                                 lookahead *ahead)
{
    enum { ROWS_AHEAD = 14 };
    const int64_t pitch = p->out_pitch, channels = from->channels, *offsets = from->offsets;
    const range depth = {from->wanted.first / 2, ceil_div(from->wanted.end, 2)};
    const uint32_t *weights = p->words + first_row * CHUNK;
    uint32_t *out = p->out + first_row * pitch;
    const char *start = from->start;
    EACH_STEP_ONCE(s, channels, STEP, {
        vi32 sums[INT8_ROWS][4];
        UNROLLED
        for (int i = 0; i < 4 * rows; i++)
            sums[i / 4][i % 4] = (vi32){0};
        for (int64_t pair = depth.first; pair < depth.end; pair++) {
            if (pair % (LOOK_BYTES / (2 * STEP)) == 0)
                look_ahead(TO_L2, ahead);
            prefetch(TO_L1, start + s.at, offsets[2 * pair + ROWS_AHEAD], STEP);
            prefetch(TO_L1, start + s.at, offsets[2 * pair + ROWS_AHEAD + 1], STEP);
            vu8 pairs[4];
            pair_values(pairs, start, offsets + 2 * pair, s);
            UNROLLED
            for (int i = 0; i < 4 * rows; i++)
                add_product(&sums[i / 4][i % 4], (vu8)vu32_splat(weights[i / 4 * CHUNK + pair]),
                            pairs[i % 4]);
        }
        UNROLLED
        for (int i = 0; i < 4 * rows; i++)
            vu8_store(out + i / 4 * pitch + s.at, i % 4, (vu8)settled(sums[i / 4][i % 4]));
    });
}

INLINE void multiply_direct_int8(int of, const product *p, const cache_rows *from, lookahead *ahead)
{
    const int together = of == OF_KEYS ? INT8_ROWS : VECTOR_REGISTERS / 8; /* four sums a row */
    for (int row = 0; row < p->rows->count; row += together) {
        const int count = (int)min64(together, p->rows->count - row);
        UNROLLED
        for (int rows = 1; rows <= together; rows++) {
            if (rows == count && of == OF_KEYS)
                multiply_int8_keys(rows, p, from, ahead);
            else if (rows == count)
                multiply_int8_values(rows, p, row, from, ahead);
        }
    }
}

#endif
