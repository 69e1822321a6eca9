/* Products of a few rows with a cache of int8, which is too little work to repay packing it.
 * Integer sums come out the same in any order. */
#ifndef KERNELS_ATTENTION_DIRECT_INT8_H
#define KERNELS_ATTENTION_DIRECT_INT8_H

#include "kernels/attention/product.h"

enum { INT8_ROWS = VECTOR_REGISTERS / 8 }; /* each has four vectors of sums */

INLINE vi32 add_neighbours(vi32 a, vi32 b)
{
    a = settled(a);
    b = settled(b);
    return (vi32)(vu32_evens((vu32)a, (vu32)b) + vu32_odds((vu32)a, (vu32)b));
}

/* Each group of 16 bytes in a vector is another position's, so no sum crosses groups. */
INLINE void multiply_int8_keys(int rows, const product *p, int first_row, const cache_rows *from,
                               lookahead *ahead)
{
    const int64_t pitch = p->pitch, channels = from->channels;
    const uint32_t *queries = p->words + first_row * pitch;
    const char *start = from->start;
    for (int64_t at = from->wanted.first & -LANES; at < from->wanted.end; at += LANES) {
        const int64_t *offsets = from->offsets + at;
        vi32 sums[INT8_ROWS][4];
        UNROLLED
        for (int i = 0; i < 4 * rows; i++)
            sums[i / 4][i % 4] = (vi32){0};
        for (int64_t c = 0; c < channels; c += 16) {
            if (c * LANES % LOOK_BYTES == 0)
                look_ahead(ahead);
            FORGET_LOADS();
            vu8 even[INT8_ROWS], odd[INT8_ROWS];
            UNROLLED
            for (int row = 0; row < rows; row++) {
                even[row] = vu8_load_groups(queries + row * pitch + c / 2);
                odd[row] = vu8_load_groups(queries + row * pitch + c / 2 + 4);
            }
            UNROLLED
            for (int i = 0; i < 4; i++) {
                const vu32 codes = load_every_fourth(start + c, offsets + i);
                const vu8 evens = even_bytes(codes), odds = odd_bytes(codes);
                UNROLLED
                for (int row = 0; row < rows; row++) {
                    add_product(&sums[row][i], even[row], evens);
                    add_product(&sums[row][i], odd[row], odds);
                }
            }
        }
        UNROLLED
        for (int row = 0; row < rows; row++)
            vu8_store(p->out + (first_row + row) * CHUNK + at, 0,
                      (vu8)add_neighbours(add_neighbours(sums[row][0], sums[row][1]),
                                          add_neighbours(sums[row][2], sums[row][3])));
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
                look_ahead(ahead);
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
    for (int row = 0; row < p->rows->count; row += INT8_ROWS) {
        const int count = (int)min64(INT8_ROWS, p->rows->count - row);
        UNROLLED
        for (int rows = 1; rows <= INT8_ROWS; rows++) {
            if (rows == count && of == OF_KEYS)
                multiply_int8_keys(rows, p, row, from, ahead);
            else if (rows == count)
                multiply_int8_values(rows, p, row, from, ahead);
        }
    }
}

#endif
