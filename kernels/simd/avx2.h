/* AVX2, with FMA and F16C. See simd.h. */
#ifndef KERNELS_SIMD_AVX2_H
#define KERNELS_SIMD_AVX2_H

#include <simde/x86/avx2.h>

#define BITS(v) ((simde__m256i)(v))
#define FLOATS(v) ((simde__m256)(v))

INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return (vf32)simde_mm256_min_ps(FLOATS(a), FLOATS(b));
}
INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return (vf32)simde_mm256_max_ps(FLOATS(a), FLOATS(b));
}
INLINE vi32 vi32_max(vi32 a, vi32 b)
{
    return (vi32)simde_mm256_max_epi32(BITS(a), BITS(b));
}
INLINE vi16 vi16_min(vi16 a, vi16 b)
{
    return (vi16)simde_mm256_min_epi16(BITS(a), BITS(b));
}
INLINE vi16 vi16_max(vi16 a, vi16 b)
{
    return (vi16)simde_mm256_max_epi16(BITS(a), BITS(b));
}

INLINE vu32 vu32_evens(vu32 a, vu32 b)
{
    return (vu32)simde_mm256_shuffle_ps(FLOATS(a), FLOATS(b), 0x88);
}

INLINE vu32 vu32_odds(vu32 a, vu32 b)
{
    return (vu32)simde_mm256_shuffle_ps(FLOATS(a), FLOATS(b), 0xDD);
}

#define HAVE_JOIN_HALVES
INLINE vu16 vu16_join_halves(vu32 lows, vu32 highs)
{
    return (vu16)simde_mm256_blend_epi16(BITS(lows), BITS(highs), 0xAA);
}

INLINE vu8 vu8_zip_low(vu8 a, vu8 b)
{
    return (vu8)simde_mm256_unpacklo_epi8(BITS(a), BITS(b));
}

INLINE vu8 vu8_zip_high(vu8 a, vu8 b)
{
    return (vu8)simde_mm256_unpackhi_epi8(BITS(a), BITS(b));
}

INLINE vu64 vu8_sums(vu8 v)
{
    return (vu64)simde_mm256_sad_epu8(BITS(v), BITS(vu8_splat(0)));
}

INLINE vu8 vu8_min(vu8 a, vu8 b)
{
    return (vu8)simde_mm256_min_epu8(BITS(a), BITS(b));
}
INLINE vu8 vi8_abs(vi8 v)
{
    return (vu8)simde_mm256_abs_epi8(BITS(v));
}

INLINE vu8 vu8_sub_saturating(vu8 a, vu8 b)
{
    return (vu8)simde_mm256_subs_epu8(BITS(a), BITS(b));
}

INLINE vu32 vu32_permute(vu32 v, vu32 index)
{
    return (vu32)simde_mm256_permutevar8x32_epi32(BITS(v), BITS(index));
}

INLINE vu32 vu32_lookup8(const uint32_t table[8], vu32 index)
{
    return vu32_permute((vu32)vu8_load(table, 0), index);
}

INLINE vu8 vu8_shuffle(vu8 v, vu8 index)
{
    return (vu8)simde_mm256_shuffle_epi8(BITS(v), BITS(index));
}
INLINE vu8 vu8_load_groups(const void *from)
{
    return (vu8)simde_mm256_broadcastsi128_si256(simde_mm_loadu_si128(from));
}

INLINE vu8 vu8_join_groups(const char *const from[])
{
    return (vu8)simde_mm256_inserti128_si256(BITS(vu8_load_groups(from[0])),
                                             simde_mm_loadu_si128((const void *)from[1]), 1);
}

/* The load unit does the broadcast, so this takes one vector operation; extending and shifting
 * would take two. */
INLINE vu32 vu32_load_high(const void *from)
{
    const vu32 places = {0x01008080, 0x03028080, 0x05048080, 0x07068080,
                         0x09088080, 0x0B0A8080, 0x0D0C8080, 0x0F0E8080};
    return (vu32)vu8_shuffle(vu8_load_groups(from), (vu8)places);
}

INLINE vi32 vi32_load_i8(const void *from)
{
    return (vi32)simde_mm256_cvtepi8_epi32(simde_mm_loadl_epi64(from));
}

INLINE vi16 vi16_pack(vi32 a, vi32 b)
{
    return (vi16)simde_mm256_packs_epi32(BITS(a), BITS(b));
}
INLINE vi8 vi8_pack(vi16 a, vi16 b)
{
    return (vi8)simde_mm256_packs_epi16(BITS(a), BITS(b));
}
INLINE vu8 vu8_pack(vi16 a, vi16 b)
{
    return (vu8)simde_mm256_packus_epi16(BITS(a), BITS(b));
}
INLINE vi16 vi16_in_order(vi16 v)
{
    return (vi16)simde_mm256_permute4x64_epi64(BITS(v), 0xD8);
}

INLINE vu8 vu8_in_order(vu8 v)
{
    const vu32 order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (vu8)vu32_permute((vu32)v, order);
}

INLINE vi32 vi32_add_halves(vu32 v, uint16_t multiple)
{
    return (vi32)simde_mm256_madd_epi16(BITS(v), BITS(vu32_splat(0x10000U | multiple)));
}

#define HAVE_DOT2
INLINE vi16 vi16_dot2(vu8 a, vi8 b)
{
    return (vi16)simde_mm256_maddubs_epi16(BITS(a), BITS(b));
}

INLINE vi32 vi32_dot2(vi16 a, vi16 b)
{
    return (vi32)simde_mm256_madd_epi16(BITS(a), BITS(b));
}

INLINE uint64_t vu8_signs(vu8 v)
{
    return (uint32_t)simde_mm256_movemask_epi8(BITS(v));
}

INLINE bool vu8_any(vu8 mask)
{
    return vu8_signs(mask) != 0;
}

#ifdef NATIVE
#include <immintrin.h>

#define HAVE_LOAD_I8_HALVES
INLINE vi16 vi16_load_i8(const void *from)
{
    return (vi16)_mm256_castsi128_si256(_mm_cvtepi8_epi16(_mm_loadl_epi64(from)));
}

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return _mm256_fmadd_ps(a, b, c);
}
#define ROUND_MARKS_OVERFLOW /* with INT32_MIN, and NaN too */
INLINE vi32 vf32_round(vf32 v)
{
    return (vi32)_mm256_cvtps_epi32(v);
}

/* The instruction gives INT32_MIN for all that is out of range, which suits negative values. */
INLINE vi32 vf32_round_any(vf32 v)
{
    return vf32_round(vf32_min(v, vf32_splat(32767))) & (vi32)_mm256_cmp_ps(v, v, _CMP_ORD_Q);
}

#define HAVE_UNORDERED
INLINE vi32 vf32_unordered(vf32 a, vf32 b)
{
    return (vi32)_mm256_cmp_ps(a, b, _CMP_UNORD_Q);
}

INLINE vf32 vf32_load_f16(const void *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE vu16 vf32_to_f16(vf32 a, vf32 b)
{
    return (vu16)_mm256_set_m128i(_mm256_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT),
                                  _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

#define HAVE_STREAM
INLINE void vu8_stream(void *to, vu8 v)
{
    _mm256_stream_si256(to, (__m256i)v);
}
#endif

#undef BITS
#undef FLOATS

#endif
