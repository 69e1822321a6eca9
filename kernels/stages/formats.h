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

/* Vector number `index` of a run of f32, f16 or bf16. Exact. */
INLINE vf32 widen(tk_dtype dtype, const void *run, int64_t index)
{
    const char *half = (const char *)run + index * (VECTOR_BYTES / 2);
    return dtype == TK_F16    ? vf32_load_f16(half)
           : dtype == TK_BF16 ? (vf32)vu32_load_high(half)
                              : (vf32)vu8_load(run, index);
}

/* A step of integers as int8, saturating. */
INLINE vu8 to_int8(const vi32 v[4])
{
    return vu8_in_order((vu8)vi8_pack(vi16_pack(v[0], v[1]), vi16_pack(v[2], v[3])));
}

/* A step of integers as int4, in the first half of the result. Saturates if asked to. */
INLINE vu8 to_int4(const vi32 v[4], bool saturate)
{
    vu8 bytes = to_int8(v);
    if (saturate) /* in excess 128, where the bounds are unsigned */
        bytes = vu8_min(vu8_sub_saturating(bytes ^ 0x80, vu8_splat(120)), vu8_splat(15)) ^ 8;
    const vu16 pairs = (vu16)bytes & 0x0F0F;
    const vi16 packed = (vi16)((pairs | pairs >> 4) & 0xFF);
    return (vu8)vi16_in_order((vi16)vu8_pack(packed, packed));
}

/* Writes a step of integers to its place in a run of int8 or int4. */
INLINE void write_integers(tk_dtype dtype, void *run, const vi32 v[4], bool saturate, step s,
                           bool streaming)
{
    const vu8 bytes = dtype == TK_INT8 ? to_int8(v) : to_int4(v, saturate);
    if (dtype == TK_INT8)
        step_write(run, &bytes, 1, s, streaming);
    else if (s.partial)
        tail_store((char *)run + s.at / 2, &bytes, s.count / 2);
    else
        memcpy((char *)run + s.at / 2, &bytes, STEP / 2);
}

#endif
