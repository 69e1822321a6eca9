/* Conversions to and from the 8-bit floats. docs/numbers.md describes the formats. Encoders take a
 * step of four vectors and give one of bytes; decoders take a byte in each lane, sign-extended. */
#ifndef KERNELS_STAGES_FLOAT8_H
#define KERNELS_STAGES_FLOAT8_H

#include "kernels/stages/formats.h"
#include "tilekey/quant_update_scatter.h"

/* ---- e4m3fn and e5m2 ---- */

typedef struct fp8_format {
    int fraction_bits;
    int least_exponent; /* of a normal number */
    uint8_t largest;    /* code */
} fp8_format;

INLINE fp8_format fp8_format_of(tk_dtype dtype)
{
    return dtype == TK_E4M3FN ? (fp8_format){3, -6, 0x7E} : (fp8_format){2, -14, 0x7B};
}

/* Adding a power of two whose last place is the format's last place for this value has the adder
 * round it, subnormals and ties included. The sum's low half then counts those places, and its high
 * half holds the exponent. Returns the code plus a constant, shifted up by 7 - fraction_bits. */
INLINE vi32 fp8_rounded(fp8_format f, vf32 v)
{
    const vi32 binade = vi32_max((vi32)v & F32_INFINITY,
                                 (vi32)vu32_splat((uint32_t)(127 + f.least_exponent) << 23));
    const vf32 sum = vf32_exact_product_add(
        (vf32)binade, vf32_splat((float)(1 << (23 - f.fraction_bits))), (vf32)magnitude_bits(v));
    return vi32_add_halves((vu32)sum, 128 >> f.fraction_bits);
}

INLINE vu8 encode_fp8(tk_dtype dtype, const vf32 v[4], bool finite)
{
    const fp8_format f = fp8_format_of(dtype);
    const int16_t excess = (int16_t)((127 + f.least_exponent + 23 - f.fraction_bits) << 7);
    vi16 codes[2];
    UNROLLED
    for (int k = 0; k < 2; k++)
        codes[k] = (vi16)((vu16)vi16_pack(fp8_rounded(f, v[2 * k]), fp8_rounded(f, v[2 * k + 1])) -
                          (uint16_t)excess) >>
                   (7 - f.fraction_bits);
    vu8 bytes = vu8_min(vu8_pack(codes[0], codes[1]), vu8_splat(f.largest)) | (signs_of(v) & 0x80);
    if (!finite && __builtin_expect(may_have_nan(v), 0))
        bytes = SELECT(vu8, nans_of(v), vu8_splat(0x7F), bytes);
    return vu8_in_order(bytes);
}

/* Read as a normal number, a subnormal's code gives (1 + fraction) / 2 of the least normal, where
 * the truth is the fraction of it. For those codes alone, the correction is the smaller value. */
INLINE vf32 decode_fp8(tk_dtype dtype, vi32 bytes)
{
    const fp8_format f = fp8_format_of(dtype);
    const vi32 code = bytes & 0x7F;
    const vf32 least = (vf32)vu32_splat((uint32_t)(127 + f.least_exponent) << 23);
    const vf32 as_normal =
        (vf32)((code << (23 - f.fraction_bits)) + ((126 + f.least_exponent) << 23));
    vi32 bits = (vi32)vf32_min(as_normal, as_normal + as_normal - least);
    /* e5m2's infinity has no fraction, and every other code above the largest has one. */
    bits |= (code > f.largest) & F32_INFINITY;
    return (vf32)(bits | (bytes & INT32_MIN));
}

/* ---- hifloat8 ---- */

INLINE vu8 lookup16(const uint8_t table[16], vu8 index)
{
    return vu8_shuffle(vu8_load_groups(table), index);
}

/* |e|, as an index into a table of 16. */
INLINE vu8 size_of_exponent(vi8 e, bool extremes)
{
    return extremes ? vu8_min(vi8_abs(e), vu8_splat(15)) : vi8_abs(e);
}

/* The hybrid rule's verdict, for each number of fraction bits that the format may keep: up, if the
 * top 14 of the discarded bits are at least the low 14 of all. */
INLINE vu8 hybrid_rounds_up(const vf32 v[4], vi8 e, bool extremes)
{
    vi16 down[4][2];
    UNROLLED
    for (int k = 0; k < 2; k++) {
        const vu32 a = (vu32)v[2 * k], b = (vu32)v[2 * k + 1];
        const vu16 top = (vu16)vi16_pack((vi32)(a << 9) >> 16, (vi32)(b << 9) >> 16);
        const vi16 low = vi16_pack((vi32)a & 0x3FFF, (vi32)b & 0x3FFF);
        down[0][k] = low > (vi16)(top & 0x3FFF);
        down[1][k] = low > (vi16)(top >> 1 & 0x3FFF);
        down[2][k] = low > (vi16)(top >> 2);
        down[3][k] = low > (vi16)(top >> 3 | 0x2000); /* the leading 1 is discarded too */
    }
    vu8 verdict = SELECT(vu8, (vi8)size_of_exponent(e, extremes) > 7,
                         vi8_pack(down[1][0], down[1][1]), vi8_pack(down[0][0], down[0][1]));
    if (extremes) {
        verdict = SELECT(vu8, e < -15, vi8_pack(down[2][0], down[2][1]), verdict);
        verdict = SELECT(vu8, e < -22, vi8_pack(down[3][0], down[3][1]), verdict);
    }
    return ~verdict;
}

/* The low seven bits of a step's codes, from bytes that hold each exponent e and the top seven bits
 * of each fraction. Without `extremes`, every |e| is at most 14. */
INLINE vu8 hifloat8_magnitudes(tk_round_mode mode, const vf32 v[4], vi8 e, vu8 fraction,
                               bool extremes)
{
    /* By |e|: half the last place; the code of 2^e; and what a negative e adds to that code. */
    static const uint8_t halves[16] = {8, 8, 8, 8, 16, 16, 16, 16, 32, 32, 32, 32, 32, 32, 32, 32};
    static const uint8_t powers[16] = {0x08, 0x10, 0x20, 0x28, 0x40, 0x44, 0x48, 0x4C,
                                       0x60, 0x62, 0x64, 0x66, 0x68, 0x6A, 0x6C, 0x6E};
    static const uint8_t negatives[16] = {0,  8,  16, 16, 16, 16, 16, 16,
                                          16, 16, 16, 16, 16, 16, 16, 16};
    /* Bytes have no variable shift. So the bits that are kept, and a mark for how many they are,
     * make an index to their value. */
    static const uint8_t kept[16] = {7, 7, 7, 7, 6, 6, 6, 6, 4, 4, 4, 4, 4, 4, 4, 4};
    static const uint8_t marks[16] = {0, 0, 0, 0, 8, 8, 8, 8, 9, 9, 9, 9, 9, 9, 9, 9};
    static const uint8_t values[16] = {0, 1, 2, 3, 4, 5, 6, 7, 0, 0, 1, 0, 2, 1, 3, 0};

    vu8 half = lookup16(halves, size_of_exponent(e, extremes));
    if (extremes)
        half = SELECT(vu8, e < -15, vu8_splat(64), half);
    if (mode == TK_ROUND_HYBRID)
        fraction = SELECT(vu8, half == 8, fraction + 8,
                          (fraction & -(half + half)) +
                              (hybrid_rounds_up(v, e, extremes) & (half + half)));
    else
        fraction += extremes ? half + ((vu8)(e == -23) & 64) : half; /* from 2^-23, all go up */
    e -= (vi8)fraction < 0;                                          /* the carry */

    const vu8 size = size_of_exponent(e, extremes);
    const vu8 index = ((vu8)((vu16)fraction >> 4) & lookup16(kept, size)) | lookup16(marks, size);
    const vu8 code = lookup16(powers, size) + (lookup16(negatives, size) & (vu8)(e < 0)) +
                     lookup16(values, index);
    if (!extremes)
        return code;
    return SELECT(vu8, e < -15, vu8_sub_saturating((vu8)e, vu8_splat(256 - 23)),
                  SELECT(vu8, e > 14, vu8_splat(0x6E), code));
}

/* Zero, the tiny codes, overflow and NaN double the work, so only a step that has one pays for it.
 */
INLINE vu8 encode_hifloat8(tk_round_mode mode, const vf32 v[4])
{
    const vi16 low = vi16_pack((vi32)v[0] >> 16, (vi32)v[1] >> 16),
               high = vi16_pack((vi32)v[2] >> 16, (vi32)v[3] >> 16);
    const vu8 biased = vu8_pack(low >> 7 & 0xFF, high >> 7 & 0xFF);
    const vu8 fraction = vu8_pack(low & 0x7F, high & 0x7F);
    const vu8 sign = (vu8)vi8_pack(low, high) & 0x80;
    const vi8 e = (vi8)(vu8_min(biased, vu8_splat(127 + 15)) - 127);
    if (__builtin_expect(!vu8_any((vu8)((vi8)vi8_abs(e) > 14)), 1))
        return vu8_in_order(hifloat8_magnitudes(mode, v, e, fraction, false) | sign);

    const vu8 code = hifloat8_magnitudes(mode, v, e, fraction, true);
    return vu8_in_order(
        SELECT(vu8, nans_of(v), vu8_splat(0x80), code | (sign & ~(vu8)(code == 0))));
}

/* In each group of eight codes, f32's bits rise in equal steps; where e is negative, once the
 * exponent's bits among the code's low three are flipped. */
INLINE vf32 decode_hifloat8(vi32 bytes)
{
    static const uint8_t exponents[16] = {104, 127, 128, 126, 129, 130, 125, 124,
                                          131, 133, 122, 120, 135, 139, 116, 112};
    static const uint8_t eighths[16] = {8, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 4, 4, 4, 4};
    static const uint8_t flips[16] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 4, 0, 0, 6, 6};

    const vi32 code = bytes & 0x7F;
    const vu8 group = (vu8)((vu32)code >> 3 | 0x80808000);
    const vu16 rise =
        (vu16)((vu8)(code & 7) ^ lookup16(flips, group)) * (vu16)lookup16(eighths, group);
    vi32 bits = ((vi32)lookup16(exponents, group) << 23) + ((vi32)rise << 20);
    bits = SELECT(vi32, code == 0x6F, vu32_splat(F32_INFINITY), bits) & (code > 0);
    return (vf32)(bits | (bytes & INT32_MIN) | ((bytes == -128) & F32_NAN));
}

/* ---- Any dtype of a cache ---- */

INLINE vu8 encode_bytes(tk_dtype dtype, tk_round_mode mode, const vf32 v[4])
{
    return dtype == TK_INT8       ? encode_int8(v)
           : dtype == TK_HIFLOAT8 ? encode_hifloat8(mode, v)
                                  : encode_fp8(dtype, v, false);
}

/* Vector number `index` of a run. Exact. */
INLINE vf32 decode_bytes(tk_dtype dtype, const void *run, int64_t index)
{
    const vi32 bytes = vi32_load_i8((const char *)run + index * LANES);
    return dtype == TK_INT8       ? __builtin_convertvector(bytes, vf32)
           : dtype == TK_HIFLOAT8 ? decode_hifloat8(bytes)
                                  : decode_fp8(dtype, bytes);
}

#endif
