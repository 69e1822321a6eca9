/* AArch64's NEON. See simd.h. Packs keep their order here, so there is none to undo. */
#ifndef KERNELS_SIMD_NEON_H
#define KERNELS_SIMD_NEON_H

#include <simde/arm/neon.h>

#define F32(v) ((simde_float32x4_t)(v))
#define I32(v) ((simde_int32x4_t)(v))
#define I16(v) ((simde_int16x8_t)(v))
#define U8(v) ((simde_uint8x16_t)(v))

#define HAVE_BYTE_SHIFT

INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return (vf32)simde_vminq_f32(F32(a), F32(b));
}
INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return (vf32)simde_vmaxq_f32(F32(a), F32(b));
}
INLINE vi32 vi32_max(vi32 a, vi32 b)
{
    return (vi32)simde_vmaxq_s32(I32(a), I32(b));
}
INLINE vi16 vi16_min(vi16 a, vi16 b)
{
    return (vi16)simde_vminq_s16(I16(a), I16(b));
}
INLINE vi16 vi16_max(vi16 a, vi16 b)
{
    return (vi16)simde_vmaxq_s16(I16(a), I16(b));
}

INLINE vu32 vu32_evens(vu32 a, vu32 b)
{
    return (vu32)simde_vuzp1q_s32(I32(a), I32(b));
}

INLINE vu32 vu32_odds(vu32 a, vu32 b)
{
    return (vu32)simde_vuzp2q_s32(I32(a), I32(b));
}

INLINE vu16 vu16_lows(vu32 a, vu32 b)
{
    return (vu16)simde_vuzp1q_s16(I16(a), I16(b));
}

INLINE vu16 vu16_highs(vu32 a, vu32 b)
{
    return (vu16)simde_vuzp2q_s16(I16(a), I16(b));
}

INLINE vu8 vu8_zip_low(vu8 a, vu8 b)
{
    return (vu8)simde_vzip1q_u8(U8(a), U8(b));
}

INLINE vu8 vu8_zip_high(vu8 a, vu8 b)
{
    return (vu8)simde_vzip2q_u8(U8(a), U8(b));
}

/* Lanes of two vectors in turn, from their first halves or their second. */
INLINE vu32 vu32_zip(vu32 a, vu32 b, int half)
{
    return (vu32)(half ? simde_vzip2q_s32(I32(a), I32(b)) : simde_vzip1q_s32(I32(a), I32(b)));
}

INLINE vu64 vu8_sums(vu8 v)
{
    return (vu64)simde_vpaddlq_u32(simde_vpaddlq_u16(simde_vpaddlq_u8(U8(v))));
}

INLINE vu8 vu8_min(vu8 a, vu8 b)
{
    return (vu8)simde_vminq_u8(U8(a), U8(b));
}
INLINE vu8 vi8_abs(vi8 v)
{
    return (vu8)simde_vabsq_s8((simde_int8x16_t)v);
}

INLINE vu8 vu8_sub_saturating(vu8 a, vu8 b)
{
    return (vu8)simde_vqsubq_u8(U8(a), U8(b));
}

INLINE vu32 vu32_lookup8(const uint32_t table[8], vu32 index)
{
    const simde_uint8x16x2_t bytes = {{U8(vu8_load(table, 0)), U8(vu8_load(table, 1))}};
    return (vu32)simde_vqtbl2q_u8(bytes, U8((index & 7) * 0x04040404 + 0x03020100));
}

INLINE vu8 vu8_shuffle(vu8 v, vu8 index)
{
    return (vu8)simde_vqtbl1q_u8(U8(v), U8(index));
}
INLINE vu8 vu8_load_groups(const void *from)
{
    return vu8_load(from, 0);
}

/* Not vld1_u16: GCC 12 crashes on that with the address of a local. */
INLINE simde_uint16x4_t load_halves(const void *from)
{
    simde_uint16x4_t halves;
    memcpy(&halves, from, sizeof halves);
    return halves;
}

INLINE vu32 vu32_load_high(const void *from)
{
    return (vu32)simde_vmovl_u16(load_halves(from)) << 16;
}

/* GCC would widen the lanes one by one. */
#define HAVE_LOAD_U32
INLINE vu64 vu64_load_u32(const void *from)
{
    return (vu64)simde_vmovl_u32(simde_vreinterpret_u32_u16(load_halves(from)));
}

INLINE vi32 vi32_load_i8(const void *from)
{
    uint32_t four;
    memcpy(&four, from, sizeof four);
    const vu32 places = {0x00808080, 0x01808080, 0x02808080, 0x03808080};
    return (vi32)vu8_shuffle((vu8)vu32_splat(four), (vu8)places) >> 24;
}

INLINE vi16 vi16_pack(vi32 a, vi32 b)
{
    return (vi16)simde_vcombine_s16(simde_vqmovn_s32(I32(a)), simde_vqmovn_s32(I32(b)));
}
INLINE vi8 vi8_pack(vi16 a, vi16 b)
{
    return (vi8)simde_vcombine_s8(simde_vqmovn_s16(I16(a)), simde_vqmovn_s16(I16(b)));
}
INLINE vu8 vu8_pack(vi16 a, vi16 b)
{
    return (vu8)simde_vcombine_u8(simde_vqmovun_s16(I16(a)), simde_vqmovun_s16(I16(b)));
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
    return ((vi32)v >> 16) + ((vi32)(v << 16) >> 16) * multiple;
}

/* A tile uses each operand many times, and parts its halves only once. */
#define HAVE_ADD_DOT2
INLINE vi32 vi32_add_dot2(vi32 sums, vi16 a, vi16 b)
{
    const simde_int32x4_t lows =
        simde_vmlal_s16(I32(sums), simde_vmovn_s32(I32(a)), simde_vmovn_s32(I32(b)));
    return (vi32)simde_vmlal_s16(lows, simde_vmovn_s32(I32((vu32)a >> 16)),
                                 simde_vmovn_s32(I32((vu32)b >> 16)));
}

INLINE bool vu8_any(vu8 mask)
{
    return simde_vmaxvq_u32((simde_uint32x4_t)mask) != 0;
}

/* Three rounds of adding neighbours sum the eight bytes of each half. */
INLINE uint64_t vu8_signs(vu8 v)
{
    const vu8 weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    simde_uint8x16_t sums = U8((vu8)((vi8)v >> 7) & weights);
    sums = simde_vpaddq_u8(sums, sums);
    sums = simde_vpaddq_u8(sums, sums);
    return ((vu16)simde_vpaddq_u8(sums, sums))[0];
}

#ifdef NATIVE
#include <arm_neon.h>

/* An intrinsic's lane must be a literal, even where the compiler does not optimise. */
#define BY_LANE(lane, intrinsic, ...)          \
    ((lane) == 0   ? intrinsic(__VA_ARGS__, 0) \
     : (lane) == 1 ? intrinsic(__VA_ARGS__, 1) \
     : (lane) == 2 ? intrinsic(__VA_ARGS__, 2) \
                   : intrinsic(__VA_ARGS__, 3))

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return vfmaq_f32(c, a, b);
}
INLINE vi32 vf32_round(vf32 v)
{
    return vcvtnq_s32_f32(v);
}
INLINE vi32 vf32_round_any(vf32 v)
{
    return vcvtnq_s32_f32(v);
}
INLINE vf32 vf32_load_f16(const void *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(load_halves(from)));
}
INLINE vu16 vf32_to_f16(vf32 a, vf32 b)
{
    return vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(a), b));
}
#endif

#undef F32
#undef I32
#undef I16
#undef U8

#endif
