/* Conversions to and from the 8-bit floats. docs/numbers.md describes the formats. Encoders take a
 * step of four vectors and give one of bytes; decoders take a signed byte in each lane. */
#ifndef KERNELS_VECTOR_FLOAT8_H
#define KERNELS_VECTOR_FLOAT8_H

#include "kernels/vector/convert.h"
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

/* Adding a number whose last place is the format's last place for this value has the adder round
 * it, subnormals and ties included. The sum's low half then counts those places, from a start that
 * cancels the bias of the exponent in its high half. Returns the code, shifted up by
 * 7 - fraction_bits. */
INLINE vi32 fp8_rounded(fp8_format f, vf32 v)
{
    const int least = 127 + f.least_exponent, places = 23 - f.fraction_bits;
    const uint16_t start = (uint16_t) - ((least + places) << f.fraction_bits);
    const vi32 binade = vi32_max((vi32)v & F32_INFINITY, (vi32)vu32_splat((uint32_t)least << 23));
    const vf32 sum = vf32_exact_product_add(
        (vf32)binade, (vf32)vu32_splat((uint32_t)(127 + places) << 23 | start),
        (vf32)magnitude_bits(v));
    return vi32_add_halves((vu32)sum, 128 >> f.fraction_bits);
}

INLINE vu8 encode_fp8(tk_dtype dtype, const vf32 v[4], bool finite)
{
    const fp8_format f = fp8_format_of(dtype);
    vi16 codes[2];
    UNROLLED
    for (int k = 0; k < 2; k++)
        codes[k] = vi16_pack(fp8_rounded(f, v[2 * k]), fp8_rounded(f, v[2 * k + 1])) >>
                   (7 - f.fraction_bits);
    vu8 bytes = vu8_min(vu8_pack(codes[0], codes[1]), vu8_splat(f.largest)) | (signs_of(v) & 0x80);
    if (!finite && __builtin_expect(may_have_nan(v), 0))
        bytes = SELECT(vu8, nans_of(v), vu8_splat(0x7F), bytes);
    return vu8_in_order(bytes);
}

/* From signed bytes in lanes of 16 bits. e5m2 is the top half of an f16. e4m3fn, one bit lower, is
 * an f16 of 1/256 its value, subnormals included. The top bit of that exponent must be set for NaN
 * alone, which is the only code whose successor carries into it. */
INLINE vu16 fp8_as_f16(tk_dtype dtype, vi16 bytes)
{
    if (dtype == TK_E5M2)
        return (vu16)bytes << 8;
    const vu16 shifted = (vu16)bytes << 7;
    return shifted ^ ((shifted + 0x80) & 0x4000);
}

/* Vector number `index` of what that made. */
INLINE vf32 widen_fp8(tk_dtype dtype, const vu16 *halves, int index)
{
    return dtype == TK_E5M2 ? widen(TK_F16, halves, index) : widen(TK_F16, halves, index) * 256;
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
        const vu16 top = vu16_highs(a << 9, b << 9);
        const vi16 low = (vi16)vu16_lows(a, b) & 0x3FFF;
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

typedef struct top_bytes {
    vu8 first, second;
} top_bytes;

/* The two top bytes of each value of a step, in pack order. */
INLINE top_bytes top_bytes_of(const vf32 v[4])
{
    static const uint8_t to_left[16] = {3,   7,   11,  15,  2,   6,   10,  14,
                                        128, 128, 128, 128, 128, 128, 128, 128};
    static const uint8_t to_right[16] = {128, 128, 128, 128, 128, 128, 128, 128,
                                         3,   7,   11,  15,  2,   6,   10,  14};
    const vu8 left = vu8_load_groups(to_left), right = vu8_load_groups(to_right);
    const vu32 a = (vu32)(vu8_shuffle((vu8)v[0], left) | vu8_shuffle((vu8)v[1], right));
    const vu32 b = (vu32)(vu8_shuffle((vu8)v[2], left) | vu8_shuffle((vu8)v[3], right));
    return (top_bytes){(vu8)vu32_evens(a, b), (vu8)vu32_odds(a, b)};
}

/* Zero, the tiny codes, overflow and NaN double the work, so only a step that has one pays for it.
 */
INLINE vu8 encode_hifloat8(tk_round_mode mode, const vf32 v[4])
{
    const top_bytes top = top_bytes_of(v);
    const vu8 biased = top.first + top.first - (vu8)((vi8)top.second < 0);
    const vu8 fraction = top.second & 0x7F, sign = top.first & 0x80;
    const vi8 usual = (vi8)(biased - 127);
    if (__builtin_expect(vu8_signs(vi8_abs(usual) + (127 - 14)) == 0, 1))
        return vu8_in_order(hifloat8_magnitudes(mode, v, usual, fraction, false) | sign);

    const vi8 e = (vi8)(vu8_min(biased, vu8_splat(127 + 15)) - 127);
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
    const char *first = (const char *)run + index * LANES;
    if (dtype == TK_E4M3FN || dtype == TK_E5M2) {
        const vu16 halves = fp8_as_f16(dtype, vi16_load_i8(first));
        return widen_fp8(dtype, &halves, 0);
    }
    const vi32 bytes = vi32_load_i8(first);
    return dtype == TK_HIFLOAT8
               ? decode_hifloat8(bytes)
               : __builtin_convertvector(dtype == TK_UINT8 ? bytes & 0xFF : bytes, vf32);
}

#endif
