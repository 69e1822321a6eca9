/* AVX-512 with VNNI. See simd.h. */
#ifndef KERNELS_SIMD_AVX512_VNNI_H
#define KERNELS_SIMD_AVX512_VNNI_H

#include "kernels/simd/avx512.h"

#define HAVE_DOT4
INLINE vi32 vi32_dot4(vi32 sums, vu8 a, vi8 b)
{
    return (vi32)simde_mm512_dpbusd_epi32((simde__m512i)sums, (simde__m512i)a, (simde__m512i)b);
}

#endif
