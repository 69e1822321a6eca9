/* Powers of two, for a softmax: the same operations on every target. */
#ifndef KERNELS_VECTOR_EXP2_H
#define KERNELS_VECTOR_EXP2_H

#include "kernels/simd/simd.h"

/* Where 2^x counts as 0, so that no product with it is subnormal. */
INLINE vi32 exp2_vanishes(vf32 x)
{
    return x < -64.0f;
}

enum { MOST_POWERS = 4 };

/* For x up to 0, within 2.5e-7. It keeps a NaN, and is anything where exp2_vanishes. The polynomial
 * is the minimax one on [-0.5, 0.5] that gives 1 at 0. Each is a long chain, so some go in step. */
INLINE void exp2_unmasked_each(vf32 *powers, const vf32 *x, int count)
{
    static const float terms[] = {0.00132647273f, 0.00967151299f, 0.0555073358f,
                                  0.240222424f,   0.693147004f,   1};
    const vf32 magic = vf32_splat(0x1.8p23f + 127); /* rounds x, and leaves a biased exponent */
    vf32 n[MOST_POWERS], r[MOST_POWERS];
    UNROLLED
    for (int i = 0; i < count; i++) {
        n[i] = x[i] + magic;
        r[i] = x[i] - (n[i] - magic);
        powers[i] = vf32_splat(terms[0]);
    }
    UNROLLED
    for (int k = 1; k < 6; k++) {
        UNROLLED
        for (int i = 0; i < count; i++) {
            powers[i] = vf32_fma(r[i], powers[i], vf32_splat(terms[k]));
            if (count > 1)
                PIN(powers[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < count; i++)
        powers[i] *= (vf32)((vu32)n[i] << 23);
}

INLINE vf32 exp2_unmasked(vf32 x)
{
    vf32 power;
    exp2_unmasked_each(&power, &x, 1);
    return power;
}

INLINE vf32 exp2_of(vf32 x)
{
    return (vf32)((vi32)exp2_unmasked(x) & ~exp2_vanishes(x));
}

#endif
