/* Vectors of 16 bytes on any CPU: SIMDe maps these operations to whatever the baseline instruction
 * set has. See simd.h. Packs keep their order here, so there is none to undo. */
#ifndef KERNELS_SIMD_PORTABLE_H
#define KERNELS_SIMD_PORTABLE_H

#include <simde/x86/sse4.1.h>

#define BITS(v) ((simde__m128i)(v))
#define FLOATS(v) ((simde__m128)(v))

INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return (vf32)simde_mm_min_ps(FLOATS(a), FLOATS(b));
}
INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return (vf32)simde_mm_max_ps(FLOATS(a), FLOATS(b));
}
INLINE vi32 vi32_max(vi32 a, vi32 b)
{
    return SELECT(vi32, a > b, a, b);
}
INLINE vi16 vi16_min(vi16 a, vi16 b)
{
    return (vi16)simde_mm_min_epi16(BITS(a), BITS(b));
}
INLINE vi16 vi16_max(vi16 a, vi16 b)
{
    return (vi16)simde_mm_max_epi16(BITS(a), BITS(b));
}

INLINE vu32 vu32_evens(vu32 a, vu32 b)
{
    return (vu32)simde_mm_shuffle_ps(FLOATS(a), FLOATS(b), 0x88);
}

INLINE vu32 vu32_odds(vu32 a, vu32 b)
{
    return (vu32)simde_mm_shuffle_ps(FLOATS(a), FLOATS(b), 0xDD);
}

INLINE vu8 vu8_zip_low(vu8 a, vu8 b)
{
    return (vu8)simde_mm_unpacklo_epi8(BITS(a), BITS(b));
}

INLINE vu8 vu8_zip_high(vu8 a, vu8 b)
{
    return (vu8)simde_mm_unpackhi_epi8(BITS(a), BITS(b));
}

INLINE vu64 vu8_sums(vu8 v)
{
    return (vu64)simde_mm_sad_epu8(BITS(v), BITS(vu8_splat(0)));
}

INLINE vu8 vu8_min(vu8 a, vu8 b)
{
    return (vu8)simde_mm_min_epu8(BITS(a), BITS(b));
}
INLINE vu8 vi8_abs(vi8 v)
{
    return (vu8)simde_mm_abs_epi8(BITS(v));
}

INLINE vu8 vu8_sub_saturating(vu8 a, vu8 b)
{
    return (vu8)simde_mm_subs_epu8(BITS(a), BITS(b));
}

INLINE vu32 vu32_lookup8(const uint32_t table[8], vu32 index)
{
    index &= 7;
    return (vu32){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

INLINE vu8 vu8_shuffle(vu8 v, vu8 index)
{
    return (vu8)simde_mm_shuffle_epi8(BITS(v), BITS(index));
}
INLINE vu8 vu8_load_groups(const void *from)
{
    return vu8_load(from, 0);
}

INLINE vi16 vi16_pack(vi32 a, vi32 b)
{
    return (vi16)simde_mm_packs_epi32(BITS(a), BITS(b));
}
INLINE vi8 vi8_pack(vi16 a, vi16 b)
{
    return (vi8)simde_mm_packs_epi16(BITS(a), BITS(b));
}
INLINE vu8 vu8_pack(vi16 a, vi16 b)
{
    return (vu8)simde_mm_packus_epi16(BITS(a), BITS(b));
}
INLINE vi16 vi16_in_order(vi16 v)
{
    return v;
}
INLINE vu8 vu8_in_order(vu8 v)
{
    return v;
}

INLINE vi32 vi32_add_halves(vu32 v, uint16_t multiple)
{
    return (vi32)simde_mm_madd_epi16(BITS(v), BITS(vu32_splat(0x10000U | multiple)));
}

INLINE uint64_t vu8_signs(vu8 v)
{
    return (uint32_t)simde_mm_movemask_epi8(BITS(v));
}

INLINE bool vu8_any(vu8 mask)
{
    return vu8_signs(mask) != 0;
}

#define SUBSTITUTE_WIDENING

#undef BITS
#undef FLOATS

#endif
