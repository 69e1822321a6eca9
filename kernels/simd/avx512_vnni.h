/* AVX-512 with VNNI. See simd.h. */
#ifndef KERNELS_SIMD_AVX512_VNNI_H
#define KERNELS_SIMD_AVX512_VNNI_H

#include "kernels/simd/avx512.h"

#define HAVE_DOT4
INLINE vi32 vi32_dot4(vi32 sums, vu8 a, vi8 b)
{
    return (vi32)simde_mm512_dpbusd_epi32((simde__m512i)sums, (simde__m512i)a, (simde__m512i)b);
}

#ifdef NATIVE
#define HAVE_ADD_DOT2
INLINE vi32 vi32_add_dot2(vi32 sums, vi16 a, vi16 b)
{
    return (vi32)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}
#endif

#endif
