/* NEON with the dot product extension. See simd.h. */
#ifndef KERNELS_SIMD_NEON_DOTPROD_H
#define KERNELS_SIMD_NEON_DOTPROD_H

#include "kernels/simd/neon.h"

#define HAVE_DOT4
#define DOT4_IS_SIGNED
INLINE vi32 vi32_dot4(vi32 sums, vu8 a, vi8 b)
{
#ifdef NATIVE
    return vdotq_s32(sums, (int8x16_t)a, b);
#else
    return (vi32)simde_vdotq_s32((simde_int32x4_t)sums, (simde_int8x16_t)a, (simde_int8x16_t)b);
#endif
}

/* The same, with one lane of b for all. */
#define HAVE_DOT4_LANE
INLINE vi32 vi32_dot4_lane(vi32 sums, vu8 a, vi8 b, int lane)
{
#ifdef NATIVE
    return BY_LANE(lane, vdotq_laneq_s32, sums, (int8x16_t)a, b);
#else
    return vi32_dot4(sums, a, (vi8)vu32_splat(((vu32)b)[lane]));
#endif
}

#endif
