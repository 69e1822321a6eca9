/* NEON with the 8-bit matrix extension. See simd.h. Its products take unsigned bytes on one side,
 * as packed weights have them. */
#ifndef KERNELS_SIMD_NEON_I8MM_H
#define KERNELS_SIMD_NEON_I8MM_H

#include "kernels/simd/neon.h"

#define HAVE_DOT4
#define HAVE_DOT4_LANE
#define HAVE_MMLA

#ifdef NATIVE
INLINE vi32 vi32_dot4(vi32 sums, vu8 a, vi8 b)
{
    return vusdotq_s32(sums, a, b);
}

INLINE vi32 vi32_dot4_lane(vi32 sums, vu8 a, vi8 b, int lane)
{
    return BY_LANE(lane, vusdotq_laneq_s32, sums, a, b);
}

/* Adds the dot product of half i of a and half j of b to lane 2i + j. */
INLINE vi32 vi32_mmla(vi32 sums, vu8 a, vi8 b)
{
    return vusmmlaq_s32(sums, a, b);
}

INLINE vi32 vi32_signed_mmla(vi32 sums, vi8 a, vi8 b)
{
    return vmmlaq_s32(sums, a, b);
}
#else
INLINE vi32 vi32_dot4(vi32 sums, vu8 a, vi8 b)
{
    for (int i = 0; i < VECTOR_BYTES; i++)
        sums[i / 4] += a[i] * b[i];
    return sums;
}

INLINE vi32 vi32_dot4_lane(vi32 sums, vu8 a, vi8 b, int lane)
{
    return vi32_dot4(sums, a, (vi8)vu32_splat(((vu32)b)[lane]));
}

INLINE vi32 vi32_mmla(vi32 sums, vu8 a, vi8 b)
{
    for (int i = 0; i < LANES; i++)
        for (int k = 0; k < 8; k++)
            sums[i] += a[i / 2 * 8 + k] * b[i % 2 * 8 + k];
    return sums;
}

INLINE vi32 vi32_signed_mmla(vi32 sums, vi8 a, vi8 b)
{
    return vi32_mmla(sums, (vu8)a ^ 128, b) - vi32_mmla((vi32){0}, vu8_splat(128), b);
}
#endif

#endif
