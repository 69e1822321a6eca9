/* Powers of two, for a softmax: the same operations on every target. */
#ifndef KERNELS_VECTOR_EXP2_H
#define KERNELS_VECTOR_EXP2_H

#include "kernels/simd/simd.h"

/* Where 2^x counts as 0, so that no product with it is subnormal. */
INLINE vi32 exp2_vanishes(vf32 x)
{
    return x < -64.0f;
}

/* For x up to 0, within 2.5e-7. It keeps a NaN, and is anything where exp2_vanishes. The polynomial
 * is the minimax one on [-0.5, 0.5] that gives 1 at 0. */
INLINE vf32 exp2_unmasked(vf32 x)
{
    const vf32 magic = vf32_splat(0x1.8p23f + 127); /* rounds x, and leaves a biased exponent */
    const vf32 n = x + magic, r = x - (n - magic);
    vf32 p = vf32_fma(r, vf32_splat(0.00132647273f), vf32_splat(0.00967151299f));
    p = vf32_fma(r, p, vf32_splat(0.0555073358f));
    p = vf32_fma(r, p, vf32_splat(0.240222424f));
    p = vf32_fma(r, p, vf32_splat(0.693147004f));
    return vf32_fma(r, p, vf32_splat(1)) * (vf32)((vu32)n << 23);
}

INLINE vf32 exp2_of(vf32 x)
{
    return (vf32)((vi32)exp2_unmasked(x) & ~exp2_vanishes(x));
}

#endif
