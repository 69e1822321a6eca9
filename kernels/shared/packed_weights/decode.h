/* Reading packed weights, a vector of outputs at a time. A layout argument is a constant, and a
 * `part` says which vector of a panel's 16 outputs is meant. */
#ifndef KERNELS_SHARED_PACKED_WEIGHTS_DECODE_H
#define KERNELS_SHARED_PACKED_WEIGHTS_DECODE_H

#include "kernels/vector/convert.h"
#include "tiling/shared/packed_weights.h"

enum { PARTS = PANEL / LANES };

/* Codes of up to 6 bits have their low halves in four lines, two quads to each. The other bits
 * follow, in one line or two, in the order of the quads. */
enum { NIBBLE_LINES = QUADS / 2 };

INLINE vu8 code_line(tk_layout layout, const char *block, int line, int part)
{
    return vu8_load(block + PANEL * layouts[layout].prefix_bytes + line * QUAD_LINE, part);
}

/* Moves bits within each byte, left or right. What comes in from a neighbour has to be masked. */
INLINE vu8 move_bits(vu8 bytes, int from, int to)
{
    return (vu8)(from > to ? (vu32)bytes >> (from - to) : (vu32)bytes << (to - from));
}

/* For each output, the unsigned codes of one quad of a block. */
INLINE vu8 codes_of(tk_layout layout, const char *block, int quad, int part)
{
    static const uint8_t mxfp4_plus_12[16] = {12, 13, 14, 15, 16, 18, 20, 24,
                                              12, 11, 10, 9,  8,  6,  4,  0};
    const int extra = layouts[layout].bits - 4;
    if (extra == 4)
        return code_line(layout, block, quad, part);
    const vu8 low = move_bits(code_line(layout, block, quad / 2, part), quad % 2 * 4, 0) & 15;
    if (layout == TK_LAYOUT_MXFP4)
        return vu8_shuffle(vu8_load_groups(mxfp4_plus_12), low);
    if (extra == 0)
        return low;
    const vu8 high = code_line(layout, block, NIBBLE_LINES + quad * extra / 8, part);
    return low | (move_bits(high, quad * extra % 8, 4) & (uint8_t)(extra == 1 ? 0x10 : 0x30));
}

INLINE vi32 signed_field(const char *field, int part)
{
    return vi32_load_i8(field + part * LANES);
}

INLINE vf32 to_float(vi32 v)
{
    return __builtin_convertvector(v, vf32);
}

/* 2^(e - 128), which is subnormal for the first two. */
INLINE vf32 mxfp4_scale(vi32 e)
{
    return (vf32)SELECT(vi32, e < 2, (e + 1) << 21, (vu32)(e - 1) << 23);
}

/* The scale of a block, or of one half of it for q6_K. That of int8 is for a whole output, and is
 * not applied block by block. */
INLINE vf32 scale_of(tk_layout layout, const layout_info *info, const char *header,
                     const char *block, int half, int part)
{
    if (layout == TK_LAYOUT_INT8)
        return vf32_splat(1);
    if (layout == TK_LAYOUT_MXFP4)
        return mxfp4_scale(signed_field(header, part) & 255);
    if (layout == ANY_GROUPS)
        return widen(info->dtype, header, part);
    const vf32 d = widen(TK_F16, header, part);
    return is_k_quant(layout) ? d * to_float(signed_field(block + half * PANEL, part)) : d;
}

INLINE vi32 zero_point_of(const layout_info *info, const char *header, int part)
{
    return info->has_zero_points
               ? signed_field(header + PANEL * (info->header_bytes - 1), part) & 255
               : (vi32)vu32_splat(8);
}

/* For layouts that have a min. */
INLINE vf32 min_of(tk_layout layout, const layout_info *info, const char *header, const char *block,
                   int part)
{
    if (layout == ANY_GROUPS)
        return widen(info->dtype, header, part) * to_float(-zero_point_of(info, header, part));
    const vf32 m = widen(TK_F16, header + 2 * PANEL, part);
    return is_k_quant(layout) ? -(m * to_float(signed_field(block + PANEL, part))) : m;
}

#endif
