/* Reading packed weights, a vector of outputs at a time. A layout argument is a constant, and a
 * `part` says which vector of a panel's 16 outputs is meant. */
#ifndef KERNELS_SHARED_PACKED_WEIGHTS_DECODE_H
#define KERNELS_SHARED_PACKED_WEIGHTS_DECODE_H

#include "kernels/vector/convert.h"
#include "tiling/shared/packed_weights.h"

enum { PARTS = PANEL / LANES };

/* On x86, GCC would make a load an operand of each instruction that needs it. Arm has no such
 * operands, and there PIN can cost a move. */
#ifdef __aarch64__
#define LOAD_ONCE(v) (void)0
#else
#define LOAD_ONCE(v) PIN(v)
#endif

/* A code of under 8 bits is in two fields: its low 4 bits, or 2, and the rest. The lines of the
 * first come before those of the second, and each line has as many quads as fit. */
INLINE int low_bits_of(tk_layout layout)
{
    return formats[layout].bits >= 4 ? 4 : 2;
}

INLINE vu8 code_line(tk_layout layout, const char *k_block, int line, int part)
{
    vu8 v = vu8_load(k_block + PANEL * formats[layout].prefix_bytes + line * QUAD_LINE, part);
    if (formats[layout].bits < 8)
        LOAD_ONCE(v); /* and not for each quad: most such loads span two cache lines */
    return v;
}

/* Moves bits within each byte, left or right. What comes in from a neighbour has to be masked. */
INLINE vu8 move_bits(vu8 bytes, int from, int to)
{
    return (vu8)(from > to ? (vu32)bytes >> (from - to) : (vu32)bytes << (to - from));
}

/* So many bits of each byte, moved, with the others clear. */
INLINE vu8 move_field(vu8 bytes, int from, int to, int bits)
{
#ifdef HAVE_BYTE_SHIFT
    if (from + bits == 8 && to == 0)
        return bytes >> from;
#endif
    return move_bits(bytes, from, to) & (uint8_t)(((1 << bits) - 1) << to);
}

/* For each output, the codes of one quad of a k_block. */
INLINE vu8 codes_of(tk_layout layout, const char *k_block, int quad, int part)
{
    if (formats[layout].bits == 8)
        return code_line(layout, k_block, quad, part);
    const int low = low_bits_of(layout), high = formats[layout].bits - low;
    const vu8 codes =
        move_field(code_line(layout, k_block, quad * low / 8, part), quad * low % 8, 0, low);
    if (high == 0)
        return codes;
    const vu8 rest = code_line(layout, k_block, low + quad * high / 8, part);
    return codes | move_field(rest, quad * high % 8, low, high);
}

INLINE vu8 levels_from(tk_layout layout, vu8 codes)
{
    return formats[layout].largest_level
               ? vu8_shuffle(vu8_load_groups(formats[layout].levels), codes)
               : codes;
}

INLINE vu8 levels_of(tk_layout layout, const char *k_block, int quad, int part)
{
    return levels_from(layout, codes_of(layout, k_block, quad, part));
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

/* The integers in a prefix, by which the header's scale and min are multiplied. */
INLINE vi32 sub_scale_of(tk_layout layout, const char *k_block, int half, int part)
{
    const vi32 field = signed_field(k_block + half * PANEL, part);
    return layout == TK_LAYOUT_Q2_K   ? field & 15
           : layout == TK_LAYOUT_Q3_K ? (field & 63) - 32
                                      : field;
}

INLINE vi32 sub_min_of(tk_layout layout, const char *k_block, int half, int part)
{
    return layout == TK_LAYOUT_Q2_K ? signed_field(k_block + half * PANEL, part) >> 4 & 15
                                    : signed_field(k_block + PANEL, part);
}

/* The scale of a k_block, or of one half of it. That of int8 is for a whole output, and is
 * not applied k_block by k_block. */
INLINE vf32 scale_of(tk_layout layout, const weight_format *info, const char *header,
                     const char *k_block, int half, int part)
{
    if (layout == TK_LAYOUT_INT8)
        return vf32_splat(1);
    if (layout == TK_LAYOUT_MXFP4)
        return mxfp4_scale(signed_field(header, part) & 255);
    if (layout == ANY_GROUPS)
        return widen(info->dtype, header, part);
    const vf32 d = widen(TK_F16, header, part);
    return formats[layout].prefix_bytes ? d * to_float(sub_scale_of(layout, k_block, half, part))
                                        : d;
}

INLINE vi32 zero_point_of(const weight_format *info, const char *header, int part)
{
    return info->has_zero_points
               ? signed_field(header + PANEL * (info->header_bytes - 1), part) & 255
               : (vi32)vu32_splat(8);
}

/* For layouts that have a min. */
INLINE vf32 min_of(tk_layout layout, const weight_format *info, const char *header,
                   const char *k_block, int half, int part)
{
    if (layout == ANY_GROUPS)
        return widen(info->dtype, header, part) * to_float(-zero_point_of(info, header, part));
    const vf32 m = widen(TK_F16, header + 2 * PANEL, part);
    return formats[layout].prefix_bytes ? -(m * to_float(sub_min_of(layout, k_block, half, part)))
                                        : m;
}

#endif
