/* Products of one group of rows with bands of int8, which is too little work to repay packing them.
 * Integer sums come out the same in any order. */
#ifndef KERNELS_ATTENTION_DIRECT_INT8_H
#define KERNELS_ATTENTION_DIRECT_INT8_H

#include "kernels/attention/pack.h"

enum { DIRECT_ROWS = VECTOR_REGISTERS / 8 }; /* each has four vectors of sums */

/* Keeps a cast of a finished sum out of the loop that made it. */
INLINE vi32 settled(vi32 sums)
{
    PIN(sums);
    return sums;
}

INLINE vi32 add_neighbours(vi32 a, vi32 b)
{
    a = settled(a);
    b = settled(b);
    return (vi32)(vu32_evens((vu32)a, (vu32)b) + vu32_odds((vu32)a, (vu32)b));
}

INLINE void add_product(vi32 *sums, vu8 a, vu8 b)
{
    *sums = vi32_add_dot2(*sums, (vi16)a, (vi16)b);
#ifndef HAVE_ADD_DOT2 /* or the additions would be regrouped, and spill */
    PIN(*sums);
#endif
}

/* Each group of 16 bytes in a vector is another position's, so no sum crosses groups. */
INLINE void multiply_direct_keys(int rows, const uint32_t *queries, uint32_t *out, const product *p,
                                 const band_run *from, lookahead *ahead)
{
    enum { PARTS = BAND / LANES };
    const int64_t pitch = p->row_pitch, channels = p->width, stride = from->stride;
    for (int64_t part = from->numbers.first * PARTS; part < from->numbers.end * PARTS; part++) {
        const char *start = from->starts[part / PARTS] + part % PARTS * LANES * stride;
        const char *following = from->starts[part / PARTS + 1];
        vi32 sums[DIRECT_ROWS][4];
        UNROLLED
        for (int i = 0; i < 4 * rows; i++)
            sums[i / 4][i % 4] = (vi32){0};
        for (int64_t c = 0; c < channels; c += 16) {
            if (part % PARTS == 0) {
                look_ahead(ahead);
                prefetch(TO_L1, following, c * BAND, 16 * BAND);
            }
            vu8 even[DIRECT_ROWS], odd[DIRECT_ROWS];
            UNROLLED
            for (int row = 0; row < rows; row++) {
                even[row] = vu8_load_groups(queries + row * pitch + c / 2);
                odd[row] = vu8_load_groups(queries + row * pitch + c / 2 + 4);
            }
            const char *first = start + c;
            UNROLLED
            for (int i = 0; i < 4; i++, first += stride) {
                PIN_OFFSET(first);
                const vu32 codes = (vu32)vu8_load_each_group(first, 4 * stride);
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
            vu8_store(out + row * CHUNK, part,
                      (vu8)add_neighbours(add_neighbours(sums[row][0], sums[row][1]),
                                          add_neighbours(sums[row][2], sums[row][3])));
    }
}

INLINE void multiply_direct_values(int rows, const uint32_t *weights, uint32_t *out,
                                   const product *p, const band_run *from, lookahead *ahead)
{
    enum { PAIRS = BAND / 2 };
    const int64_t pitch = p->out_pitch, channels = p->width, stride = from->stride;
    const range bands = from->numbers;
    const bool adds = p->depth.first < bands.first * PAIRS;
    EACH_STEP_ONCE(s, channels, STEP, {
        vi32 sums[DIRECT_ROWS][4];
        UNROLLED
        for (int i = 0; i < 4 * rows; i++)
            sums[i / 4][i % 4] =
                settled(adds ? (vi32)vu8_load(out + i / 4 * pitch + s.at, i % 4) : (vi32){0});
        for (int64_t b = bands.first; b < bands.end; b++) {
            const char *first = from->starts[b];
            /* To these channels of the next band; from the last, to the next step of the first. */
            const int64_t onward = (int64_t)((uintptr_t)from->starts[b + 1] - (uintptr_t)first) +
                                   s.at + (b + 1 == bands.end ? STEP : 0);
            const uint32_t *words = weights + b * PAIRS;
            for (unsigned pair = 0; pair < PAIRS; pair++, first += 2 * stride) {
                if (pair % (LOOKAHEAD_BYTES / (2 * STEP)) == 0)
                    look_ahead(ahead);
                prefetch(TO_L1, first, onward, STEP);
                prefetch(TO_L1, first, onward + stride, STEP);
                vu8 pairs[4];
                pair_values(pairs, first, stride, s);
                UNROLLED
                for (int i = 0; i < 4 * rows; i++)
                    add_product(&sums[i / 4][i % 4], (vu8)vu32_splat(words[i / 4 * CHUNK + pair]),
                                pairs[i % 4]);
            }
        }
        UNROLLED
        for (int i = 0; i < 4 * rows; i++)
            vu8_store(out + i / 4 * pitch + s.at, i % 4, (vu8)settled(sums[i / 4][i % 4]));
    });
}

INLINE void multiply_direct_int8(int of, const product *p, const band_run *from, lookahead *ahead)
{
    for (int row = 0; row < p->count; row += DIRECT_ROWS) {
        const uint32_t *words = p->rows + row * p->row_pitch;
        uint32_t *out = p->out + row * p->out_pitch;
        const int count = (int)min64(DIRECT_ROWS, p->count - row);
        UNROLLED
        for (int rows = 1; rows <= DIRECT_ROWS; rows++) {
            if (rows == count && of == OF_KEYS)
                multiply_direct_keys(rows, words, out, p, from, ahead);
            else if (rows == count)
                multiply_direct_values(rows, words, out, p, from, ahead);
        }
    }
}

#endif
