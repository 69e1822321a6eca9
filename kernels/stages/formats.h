/* Conversions between f32 and the 16-bit and integer formats. A dtype argument is a constant. */
#ifndef KERNELS_STAGES_FORMATS_H
#define KERNELS_STAGES_FORMATS_H

#include "kernels/stages/steps.h"
#include "tiling/dtype.h"

enum { F32_INFINITY = 0x7F800000, F32_NAN = 0x7FC00000 };

/* As integers these order as the magnitudes do, with NaN above infinity. */
INLINE vi32 magnitude_bits(vf32 v)
{
    return (vi32)v & INT32_MAX;
}

INLINE vi32 is_nan(vf32 v)
{
    return v != v; // NOLINT(misc-redundant-expression)
}

/* NaNs are rare, so a step tests for them once and mends them on a side path. Infinities of both
 * signs take that path too, to no effect. */
INLINE bool may_have_nan(const vf32 v[4])
{
    return vu8_any((vu8)is_nan((v[0] + v[1]) + (v[2] + v[3])));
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

/* Adds just under half the last place, or just half if that place is odd. */
INLINE vi32 bf16_bits(vf32 v)
{
    return (vi32)((vu32)v + 0x7FFF + ((vu32)v >> 16 & 1)) >> 16;
}

/* A step as f32, f16 or bf16, in as many vectors as an element has bytes. Any NaN becomes the
 * positive quiet one. */
INLINE void narrow(tk_dtype dtype, const vf32 step_values[4], vu8 out[4])
{
    vf32 v[4] = {step_values[0], step_values[1], step_values[2], step_values[3]};
    if (__builtin_expect(may_have_nan(v), 0)) {
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = (vf32)SELECT(vi32, is_nan(v[k]), vu32_splat(F32_NAN), v[k]);
    }
    UNROLLED
    for (int k = 0; k < dtype_bytes(dtype); k++)
        out[k] = dtype == TK_F16 ? (vu8)vf32_to_f16(v[2 * k], v[2 * k + 1])
                 : dtype == TK_BF16
                     ? (vu8)vi16_in_order(vi16_pack(bf16_bits(v[2 * k]), bf16_bits(v[2 * k + 1])))
                     : (vu8)v[k];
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
        step_write(run, &bytes, 1, s, streaming);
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
