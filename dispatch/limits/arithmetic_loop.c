/* The loop of the arithmetic limit. This file is compiled once for each target. */
#include "dispatch/limits/arithmetic.h"
#include "kernels/kernel.h"
#include "kernels/simd/simd.h"

/* Enough independent sums to hide the latency, on two ports. */
enum { SUMS = 12 };

/* Without a dot product of four bytes, small codes can be summed in 16 bits. Whole bytes have to be
 * widened, which halves the rate. */
INLINE vu8 multiply_add(operand_kind kind, vu8 sum, vu8 a, vu8 b)
{
    if (kind == FLOATS)
        return (vu8)vf32_fma((vf32)a, (vf32)b, (vf32)sum);
    if (kind == HALF_WORDS)
        return (vu8)vi32_add_dot2((vi32)sum, (vi16)a, (vi16)b);
#ifdef HAVE_DOT4
    return (vu8)vi32_dot4((vi32)sum, a, (vi8)b);
#else
    return kind == SMALL_CODES ? (vu8)((vu16)sum + (vu16)vi16_dot2(a, (vi8)b))
                               : (vu8)((vu32)sum + (vu32)vi32_dot2((vi16)a, (vi16)b));
#endif
}

INLINE int multiply_adds_in_vector(operand_kind kind)
{
#ifndef HAVE_DOT4
    if (kind == FULL_BYTES)
        return VECTOR_BYTES / 2;
#endif
    return kind == FLOATS ? LANES : kind == HALF_WORDS ? VECTOR_BYTES / 2 : VECTOR_BYTES;
}

INLINE void run(operand_kind kind, double count)
{
    static volatile float seed = 0.7f;
    vu8 sums[SUMS], a = (vu8)vf32_splat(seed);
    const vu8 b = (vu8)vf32_splat(seed * 0x1p-40f);
    UNROLLED
    for (int i = 0; i < SUMS; i++)
        sums[i] = (vu8)vf32_splat(seed);
    for (int64_t left = (int64_t)(count / (SUMS * multiply_adds_in_vector(kind))); left >= 0;
         left--) {
        UNROLLED
        for (int i = 0; i < SUMS; i++) {
            PIN(a); /* or the product would be worked out once */
            sums[i] = multiply_add(kind, sums[i], a, b);
        }
    }
    UNROLLED
    for (int i = 0; i < SUMS; i++)
        __asm__ volatile("" : : "m"(*(const vu8[]){sums[i]}));
}

arithmetic_loop FOR_TARGET(arithmetic);
void FOR_TARGET(arithmetic)(operand_kind kind, double count)
{
    if (kind == FLOATS)
        run(FLOATS, count);
    else if (kind == HALF_WORDS)
        run(HALF_WORDS, count);
    else if (kind == FULL_BYTES)
        run(FULL_BYTES, count);
    else
        run(SMALL_CODES, count);
}
