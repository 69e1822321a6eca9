/* Transposing 32-bit words, between rows in memory and lanes. */
#ifndef KERNELS_VECTOR_TRANSPOSE_H
#define KERNELS_VECTOR_TRANSPOSE_H

#include "kernels/simd/simd.h"

/* Transposes the square of 4 by 4 words that each group of 16 bytes has in four vectors. */
INLINE void transpose_words(vu32 v[4])
{
    const vu32 even_low = vu32_evens(v[0], v[1]), even_high = vu32_evens(v[2], v[3]);
    const vu32 odd_low = vu32_odds(v[0], v[1]), odd_high = vu32_odds(v[2], v[3]);
    v[0] = vu32_evens(even_low, even_high);
    v[1] = vu32_evens(odd_low, odd_high);
    v[2] = vu32_odds(even_low, even_high);
    v[3] = vu32_odds(odd_low, odd_high);
}

/* Reads 16 bytes from each of LANES rows. Lane i of v[j] is word j of row i. */
INLINE void load_columns(vu32 v[4], const char *rows, int64_t stride)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        v[i] = (vu32)vu8_load_each_group(rows + i * stride, 4 * stride);
    transpose_words(v);
}

/* The reverse. It changes v. */
INLINE void store_columns(char *rows, int64_t stride, vu32 v[4])
{
    transpose_words(v);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        vu8_store_group(rows + i * stride, (vu8)v[i % 4], i / 4);
}

#endif
