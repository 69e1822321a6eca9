/* AVX2 with AVX-VNNI. See simd.h. */
#ifndef KERNELS_SIMD_AVX_VNNI_H
#define KERNELS_SIMD_AVX_VNNI_H

#include "kernels/simd/avx2.h"

#ifndef NATIVE
#include <simde/x86/avx512/dpbusd.h>
#endif

/* SIMDe knows this instruction only in AVX-512's encoding. */
#define HAVE_DOT4
INLINE vi32 vi32_dot4(vi32 sums, vu8 a, vi8 b)
{
#ifdef NATIVE
    return (vi32)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
#else
    return (vi32)simde_mm256_dpbusd_epi32((simde__m256i)sums, (simde__m256i)a, (simde__m256i)b);
#endif
}

#ifdef NATIVE
#define HAVE_ADD_DOT2
INLINE vi32 vi32_add_dot2(vi32 sums, vi16 a, vi16 b)
{
    return (vi32)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
}
#endif

#endif
