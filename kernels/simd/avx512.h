/* AVX-512 F, BW, DQ and VL. See simd.h. */
#ifndef KERNELS_SIMD_AVX512_H
#define KERNELS_SIMD_AVX512_H

#include <simde/x86/avx512.h>

#define BITS(v) ((simde__m512i)(v))
#define FLOATS(v) ((simde__m512)(v))

INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return (vf32)simde_mm512_min_ps(FLOATS(a), FLOATS(b));
}
INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return (vf32)simde_mm512_max_ps(FLOATS(a), FLOATS(b));
}
INLINE vi32 vi32_max(vi32 a, vi32 b)
{
    return (vi32)simde_mm512_max_epi32(BITS(a), BITS(b));
}
INLINE vi16 vi16_min(vi16 a, vi16 b)
{
    return (vi16)simde_mm512_min_epi16(BITS(a), BITS(b));
}
INLINE vi16 vi16_max(vi16 a, vi16 b)
{
    return (vi16)simde_mm512_max_epi16(BITS(a), BITS(b));
}

INLINE vu32 vu32_evens(vu32 a, vu32 b)
{
    return (vu32)simde_mm512_shuffle_ps(FLOATS(a), FLOATS(b), 0x88);
}

INLINE vu32 vu32_odds(vu32 a, vu32 b)
{
    return (vu32)simde_mm512_shuffle_ps(FLOATS(a), FLOATS(b), 0xDD);
}

INLINE vu8 vu8_zip_low(vu8 a, vu8 b)
{
    return (vu8)simde_mm512_unpacklo_epi8(BITS(a), BITS(b));
}

INLINE vu8 vu8_zip_high(vu8 a, vu8 b)
{
    return (vu8)simde_mm512_unpackhi_epi8(BITS(a), BITS(b));
}

INLINE vu64 vu8_sums(vu8 v)
{
    return (vu64)simde_mm512_sad_epu8(BITS(v), BITS(vu8_splat(0)));
}

INLINE vu8 vu8_min(vu8 a, vu8 b)
{
    return (vu8)simde_mm512_min_epu8(BITS(a), BITS(b));
}
INLINE vu8 vi8_abs(vi8 v)
{
    return (vu8)simde_mm512_abs_epi8(BITS(v));
}

INLINE vu8 vu8_sub_saturating(vu8 a, vu8 b)
{
    return (vu8)simde_mm512_subs_epu8(BITS(a), BITS(b));
}

INLINE vu32 vu32_permute(vu32 v, vu32 index)
{
    return (vu32)simde_mm512_permutexvar_epi32(BITS(index), BITS(v));
}

/* The instruction looks at four bits, so the table goes in twice. */
INLINE vu32 vu32_lookup8(const uint32_t table[8], vu32 index)
{
    const vu32 twice = {table[0], table[1], table[2], table[3], table[4], table[5],
                        table[6], table[7], table[0], table[1], table[2], table[3],
                        table[4], table[5], table[6], table[7]};
    return vu32_permute(twice, index);
}

INLINE vu8 vu8_shuffle(vu8 v, vu8 index)
{
    return (vu8)simde_mm512_shuffle_epi8(BITS(v), BITS(index));
}
INLINE vu8 vu8_load_groups(const void *from)
{
    return (vu8)simde_mm512_broadcast_i32x4(simde_mm_loadu_si128(from));
}

INLINE vu8 vu8_join_groups(const char *const from[])
{
    simde__m512i v = BITS(vu8_load_groups(from[0]));
    v = simde_mm512_inserti32x4(v, simde_mm_loadu_si128((const void *)from[1]), 1);
    v = simde_mm512_inserti32x4(v, simde_mm_loadu_si128((const void *)from[2]), 2);
    return (vu8)simde_mm512_inserti32x4(v, simde_mm_loadu_si128((const void *)from[3]), 3);
}

INLINE vi16 vi16_pack(vi32 a, vi32 b)
{
    return (vi16)simde_mm512_packs_epi32(BITS(a), BITS(b));
}
INLINE vi8 vi8_pack(vi16 a, vi16 b)
{
    return (vi8)simde_mm512_packs_epi16(BITS(a), BITS(b));
}
INLINE vu8 vu8_pack(vi16 a, vi16 b)
{
    return (vu8)simde_mm512_packus_epi16(BITS(a), BITS(b));
}

INLINE vi16 vi16_in_order(vi16 v)
{
    const vu32 order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (vi16)vu32_permute((vu32)v, order);
}

INLINE vu8 vu8_in_order(vu8 v)
{
    const vu32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vu8)vu32_permute((vu32)v, order);
}

INLINE vi32 vi32_add_halves(vu32 v, uint16_t multiple)
{
    return (vi32)simde_mm512_madd_epi16(BITS(v), BITS(vu32_splat(0x10000U | multiple)));
}

#define HAVE_DOT2
INLINE vi16 vi16_dot2(vu8 a, vi8 b)
{
    return (vi16)simde_mm512_maddubs_epi16(BITS(a), BITS(b));
}

INLINE vi32 vi32_dot2(vi16 a, vi16 b)
{
    return (vi32)simde_mm512_madd_epi16(BITS(a), BITS(b));
}

INLINE uint64_t vu8_signs(vu8 v)
{
    return simde_mm512_movepi8_mask(BITS(v));
}

INLINE bool vu8_any(vu8 mask)
{
    return vu8_signs(mask) != 0;
}

#ifndef NATIVE
#define SUBSTITUTE_WIDENING /* SIMDe has no widening loads of this size */
#else
#include <immintrin.h>

/* One shuffle, where extending and shifting would be two operations. */
INLINE vu32 vu32_load_high(const void *from)
{
    const __m512i halves = _mm512_castsi256_si512(_mm256_loadu_si256(from));
    return (vu32)_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, (__m512i)(lane_numbers() << 16),
                                                halves);
}
INLINE vi32 vi32_load_i8(const void *from)
{
    return (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

#define HAVE_JOIN_HALVES
INLINE vu16 vu16_join_halves(vu32 lows, vu32 highs)
{
    return (vu16)_mm512_mask_blend_epi16(0xAAAAAAAA, (__m512i)lows, (__m512i)highs);
}

#define HAVE_PARTED
INLINE vu16 vu16_parted(vu32 v)
{
    const vu16 order = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30,
                        1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
    return (vu16)_mm512_permutexvar_epi16((__m512i)order, (__m512i)v);
}

/* Half the loads of two joins, and two operations fewer. */
#define HAVE_JOIN_TWICE
INLINE void vu8_join_groups_twice(vu8 v[2], const char *const from[])
{
    __m512i two[2];
    UNROLLED
    for (int i = 0; i < 2; i++)
        two[i] = _mm512_inserti64x4(
            _mm512_castsi256_si512(_mm256_loadu_si256((const void *)from[2 * i])),
            _mm256_loadu_si256((const void *)from[2 * i + 1]), 1);
    v[0] = (vu8)_mm512_shuffle_i32x4(two[0], two[1], 0x88);
    v[1] = (vu8)_mm512_shuffle_i32x4(two[0], two[1], 0xDD);
}

#define HAVE_LOAD_I8_HALVES
INLINE vi16 vi16_load_i8(const void *from)
{
    return (vi16)_mm512_castsi256_si512(_mm256_cvtepi8_epi16(_mm_loadu_si128(from)));
}

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return _mm512_fmadd_ps(a, b, c);
}
INLINE vi32 vf32_round(vf32 v)
{
    return (vi32)_mm512_cvtps_epi32(v);
}

/* The instruction gives INT32_MIN for all that is out of range, which suits negative values. */
INLINE vi32 vf32_round_any(vf32 v)
{
    const __mmask16 numbers = _mm512_cmp_ps_mask(v, v, _CMP_ORD_Q);
    return (vi32)_mm512_maskz_cvtps_epi32(numbers, vf32_min(v, vf32_splat(32767)));
}

INLINE vf32 vf32_load_f16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE vu16 vf32_to_f16(vf32 a, vf32 b)
{
    const __m256i low = _mm512_maskz_cvtps_ph(0xFFFF, a, _MM_FROUND_TO_NEAREST_INT);
    const __m256i high = _mm512_maskz_cvtps_ph(0xFFFF, b, _MM_FROUND_TO_NEAREST_INT);
    return (vu16)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

#define HAVE_STREAM
INLINE void vu8_stream(void *to, vu8 v)
{
    _mm512_stream_si512(to, (__m512i)v);
}

#define HAVE_TAILS
INLINE __mmask64 first_bytes(int64_t count)
{
    return count >= VECTOR_BYTES ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

INLINE void tail_load(vu8 *vectors, int count, const void *from, int64_t bytes)
{
    for (int i = 0; i < count; i++, bytes -= VECTOR_BYTES)
        vectors[i] = bytes <= 0 ? vu8_splat(0)
                                : (vu8)_mm512_maskz_loadu_epi8(first_bytes(bytes),
                                                               (const unaligned_vector *)from + i);
}

INLINE void tail_store(void *to, const vu8 *vectors, int64_t bytes)
{
    for (int i = 0; bytes > 0; i++, bytes -= VECTOR_BYTES)
        _mm512_mask_storeu_epi8((unaligned_vector *)to + i, first_bytes(bytes),
                                (__m512i)vectors[i]);
}
#endif

#undef BITS
#undef FLOATS

#endif
