/* Conversions between f32 and the 16-bit and integer formats. A dtype argument is a constant. */
#ifndef KERNELS_VECTOR_CONVERT_H
#define KERNELS_VECTOR_CONVERT_H

#include "kernels/vector/loop.h"
#include "tiling/base/dtype.h"

enum { F32_INFINITY = 0x7F800000, F32_NAN = 0x7FC00000 };

/* As integers these order as the magnitudes do, with NaN above infinity. */
INLINE vi32 magnitude_bits(vf32 v)
{
    return (vi32)v & INT32_MAX;
}

/* Makes floats order as integers do, and undoes that. */
INLINE vi32 ordered_bits(vi32 bits)
{
    return bits ^ (vi32)((vu32)(bits >> 31) >> 1);
}

INLINE vi32 is_nan(vf32 v)
{
    return v != v; // NOLINT(misc-redundant-expression)
}

/* NaNs are rare, so a step tests for them once and mends them on a side path. Infinities of both
 * signs may take that path too, to no effect. */
INLINE bool may_have_nan(const vf32 v[4])
{
#ifdef HAVE_UNORDERED
    return vu8_any((vu8)(vf32_unordered(v[0], v[1]) | vf32_unordered(v[2], v[3])));
#else
    return vu8_any((vu8)is_nan((v[0] + v[1]) + (v[2] + v[3])));
#endif
}

/* A step of integers as bytes, saturating, in pack order. */
INLINE vu8 packed(vi32 a, vi32 b, vi32 c, vi32 d)
{
    return (vu8)vi8_pack(vi16_pack(a, b), vi16_pack(c, d));
}

/* For a step, in pack order: bytes that have its signs, and bytes that are all ones at its NaNs. */
INLINE vu8 signs_of(const vf32 v[4])
{
    return packed((vi32)v[0], (vi32)v[1], (vi32)v[2], (vi32)v[3]);
}

INLINE vu8 nans_of(const vf32 v[4])
{
    return packed(is_nan(v[0]), is_nan(v[1]), is_nan(v[2]), is_nan(v[3]));
}

/* ---- f16 and bf16 ---- */

/* Vector number `index` of a run of f32, f16 or bf16. Exact. */
INLINE vf32 widen(tk_dtype dtype, const void *run, int64_t index)
{
    const char *half = (const char *)run + index * (VECTOR_BYTES / 2);
    return dtype == TK_F16    ? vf32_load_f16(half)
           : dtype == TK_BF16 ? (vf32)vu32_load_high(half)
                              : (vf32)vu8_load(run, index);
}

/* A vector of bf16 is also two of f32, its even elements and its odd. That takes no shuffle. */
INLINE vf32 widen_alternate_bf16(const void *run, int64_t index, bool odd)
{
    const vu32 pairs = (vu32)vu8_load(run, index);
    return (vf32)(odd ? pairs & 0xFFFF0000 : pairs << 16);
}

/* From the halves of f32. A value goes up if its low half is over a half of the last place, or just
 * that with the last place odd. */
INLINE vu16 round_to_bf16(vu16 high, vu16 low)
{
    return high - (vu16)((vi16)((low ^ 0x8000) | (high & 1)) > 0);
}

INLINE vu16 narrow_alternate_bf16(vu32 even, vu32 odd)
{
    return round_to_bf16(vu16_join_halves(even >> 16, odd), vu16_join_halves(even, odd << 16));
}

/* Makes any NaN of a step the positive quiet one. */
INLINE void settle_nans(vf32 v[4])
{
    if (__builtin_expect(may_have_nan(v), 0)) {
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = (vf32)SELECT(vi32, is_nan(v[k]), vu32_splat(F32_NAN), v[k]);
    }
}

/* A step as f32, f16 or bf16, in as many vectors as an element has bytes. */
INLINE void narrow(tk_dtype dtype, vf32 v[4], vu8 out[4])
{
    settle_nans(v);
    UNROLLED
    for (int k = 0; k < dtype_bytes(dtype); k++) {
        const vu32 a = (vu32)v[2 * k % 4], b = (vu32)v[2 * k % 4 + 1];
        out[k] = dtype == TK_F16 ? (vu8)vf32_to_f16((vf32)a, (vf32)b)
                 : dtype == TK_BF16
                     ? (vu8)vi16_in_order((vi16)round_to_bf16(vu16_highs(a, b), vu16_lows(a, b)))
                     : (vu8)v[k];
    }
}

/* ---- int8 and int4 ---- */

/* A step whose values are known to be within int8's range. */
INLINE vu8 encode_small_int8(const vf32 v[4])
{
    return vu8_in_order(
        packed(vf32_round(v[0]), vf32_round(v[1]), vf32_round(v[2]), vf32_round(v[3])));
}

/* A step of any values: saturates, and makes NaN 0. */
INLINE vu8 encode_int8(const vf32 v[4])
{
#ifdef ROUND_MARKS_OVERFLOW
    /* The plain rounding is right unless some lane comes out as the least integer. */
    const vi16 low = vi16_pack(vf32_round(v[0]), vf32_round(v[1]));
    const vi16 high = vi16_pack(vf32_round(v[2]), vf32_round(v[3]));
    if (__builtin_expect(!vu8_any((vu8)(vi16_min(low, high) == INT16_MIN)), 1))
        return vu8_in_order((vu8)vi8_pack(low, high));
#endif
    return vu8_in_order(packed(vf32_round_any(v[0]), vf32_round_any(v[1]), vf32_round_any(v[2]),
                               vf32_round_any(v[3])));
}

/* Clamps bytes to int4's range, in excess 128, where the bounds are unsigned. */
INLINE vu8 saturate_int4(vu8 bytes)
{
    return vu8_min(vu8_sub_saturating(bytes ^ 0x80, vu8_splat(120)), vu8_splat(15)) ^ 8;
}

/* Writes a step of bytes to its place in a run; or their low halves to one of int4. */
INLINE void write_bytes(tk_dtype dtype, void *run, vu8 bytes, step s, bool streaming)
{
    if (dtype != TK_INT4) {
        step_write_ahead(run, &bytes, 1, s, streaming);
        return;
    }
    const vu16 pairs = (vu16)bytes & 0x0F0F;
    const vi16 joined = (vi16)((pairs | pairs >> 4) & 0xFF);
    const vu8 half = (vu8)vi16_in_order((vi16)vu8_pack(joined, joined));
    if (s.partial)
        tail_store((char *)run + s.at / 2, &half, s.count / 2);
    else
        memcpy((char *)run + s.at / 2, &half, STEP / 2);
}

#endif
