/* Packing ggml's blocks. Each function takes one group, at `offset` in the rows. */
#ifndef KERNELS_PACK_WEIGHTS_FROM_GGML_H
#define KERNELS_PACK_WEIGHTS_FROM_GGML_H

#include "kernels/pack_weights/encode.h"

#define NIBBLES 0x0F0F0F0F

/* Moves four neighbouring bits to bit 4 of each byte. No two copies that the product makes meet. */
INLINE vu32 spread_bits(vu32 bits)
{
    return ((bits & 15) * 0x00204081 & 0x01010101) << 4;
}

/* A block of 32: a scale; perhaps a min; perhaps 32 high bits; and the codes. With 4 bits, byte j
 * has element j in its low half and j + 16 in its high half. */
INLINE void pack_ggml_block(tk_layout layout, packer *p, int64_t offset, const packed_shape *w)
{
    const weight_format info = formats[layout];
    char *header = p->panel + p->at.header;
    vu32 head[4], codes[QUADS];
    read_words(head, p, offset, 4);
    if (layout == TK_LAYOUT_MXFP4)
        put_bytes(header, p->part, head[0]);
    else
        put_halves(header, p->part, head[0]);
    if (info.has_min)
        put_halves(header + 2 * PANEL, p->part, head[0] >> 16);

    const vu32 high = info.has_min ? head[1] : head[0] >> 16 | head[1] << 16;
    const int words = info.bits == 8 ? QUADS : QUADS / 2;
    read_words(codes, p, offset + info.about.ggml_bytes - 4 * words, words);
    UNROLLED
    for (int q = QUADS - 1; q >= 0; q--) {
        codes[q] = info.bits == 8 ? codes[q] ^ 0x80808080 : codes[q % 4] >> q / 4 * 4 & NIBBLES;
        if (info.bits == 5)
            codes[q] |= spread_bits(high >> 4 * q);
    }
    put_codes(layout, p, codes);
    next_k_block(&p->at, layout, w);
}

/* d, dmin, twelve bytes with eight scales and mins of 6 bits, perhaps 32 bytes of high bits, and
 * 32 bytes for each two blocks. */
INLINE void pack_ggml_k(tk_layout layout, packer *p, int64_t offset, const packed_shape *w)
{
    const bool has_high = formats[layout].bits == 5;
    vu32 head[4], high[QUADS] = {0}, low[QUADS], codes[QUADS];
    read_words(head, p, offset, 4);
    put_halves(p->panel + p->at.header, p->part, head[0]);
    put_halves(p->panel + p->at.header + 2 * PANEL, p->part, head[0] >> 16);
    const vu32 scales[2] = {head[1] & 0x3F3F3F3F,
                            (head[3] & NIBBLES) | (head[1] >> 2 & 0x30303030)};
    const vu32 mins[2] = {head[2] & 0x3F3F3F3F,
                          (head[3] >> 4 & NIBBLES) | (head[2] >> 2 & 0x30303030)};
    if (has_high)
        read_words(high, p, offset + 16, QUADS);
    for (int pair = 0; pair < 4; pair++) {
        read_words(low, p, offset + (has_high ? 48 : 16) + 32 * pair, QUADS);
        for (int j = 2 * pair; j < 2 * pair + 2; j++, next_k_block(&p->at, layout, w)) {
            put_bytes(p->panel + p->at.k_block, p->part, scales[j / 4] >> j % 4 * 8);
            put_bytes(p->panel + p->at.k_block + PANEL, p->part, mins[j / 4] >> j % 4 * 8);
            UNROLLED
            for (int q = 0; q < QUADS; q++)
                codes[q] = (low[q] >> j % 2 * 4 & NIBBLES) | (high[q] >> j & 0x01010101) << 4;
            put_codes(layout, p, codes);
        }
    }
}

/* 128 bytes of low halves, 64 of high bits, sixteen int8 scales, and d. */
INLINE void pack_ggml_q6_k(packer *p, int64_t offset, const packed_shape *w)
{
    vu32 scales[4], tail[4], high[QUADS], low[2 * QUADS], codes[QUADS];
    read_words(scales, p, offset + 192, 4);
    read_words(tail, p, offset + 194, 4);
    put_halves(p->panel + p->at.header, p->part, tail[3] >> 16);
    for (int half = 0; half < 2; half++) {
        read_words(low, p, offset + 64 * half, 2 * QUADS);
        read_words(high, p, offset + 128 + 32 * half, QUADS);
        for (int j = 0; j < 4; j++, next_k_block(&p->at, TK_LAYOUT_Q6_K, w)) {
            const vu32 two = scales[2 * half + j / 2] >> j % 2 * 16;
            put_bytes(p->panel + p->at.k_block, p->part, two);
            put_bytes(p->panel + p->at.k_block + PANEL, p->part, two >> 8);
            UNROLLED
            for (int q = 0; q < QUADS; q++)
                codes[q] = (low[j % 2 * QUADS + q] >> j / 2 * 4 & NIBBLES) |
                           (high[q] >> 2 * j & 0x03030303) << 4;
            put_codes(TK_LAYOUT_Q6_K, p, codes);
        }
    }
}

/* d; sixteen bits with the top two of each scale; four bytes with the rest; and eight blocks of
 * codes as q4_0 has them. */
INLINE void pack_ggml_iq4_xs(packer *p, int64_t offset, const packed_shape *w)
{
    vu32 head[4], bytes[QUADS / 2], codes[QUADS];
    read_words(head, p, offset, 4);
    put_halves(p->panel + p->at.header, p->part, head[0]);
    for (int j = 0; j < 8; j++, next_k_block(&p->at, TK_LAYOUT_IQ4_XS, w)) {
        const vu32 scale = (head[1] >> 4 * j & 15) | (head[0] >> (16 + 2 * j) & 3) << 4;
        put_bytes(p->panel + p->at.k_block, p->part, scale - 32);
        read_words(bytes, p, offset + 8 + 16 * j, QUADS / 2);
        UNROLLED
        for (int q = 0; q < QUADS; q++)
            codes[q] = bytes[q % 4] >> q / 4 * 4 & NIBBLES;
        put_codes(TK_LAYOUT_IQ4_XS, p, codes);
    }
}

/* Both have 32 bytes of 2-bit codes for each four blocks, and a byte for each half of a block in
 * `scales`. q3_K has a third bit of block j in bit j of `high`. */
INLINE void pack_ggml_low_bits(tk_layout layout, packer *p, int64_t offset, const vu32 scales[4],
                               const vu32 high[QUADS], const packed_shape *w)
{
    vu32 low[2 * QUADS], codes[QUADS];
    read_words(low, p, offset, 2 * QUADS);
    for (int j = 0; j < 8; j++, next_k_block(&p->at, layout, w)) {
        const vu32 two = scales[j / 2] >> j % 2 * 16;
        put_bytes(p->panel + p->at.k_block, p->part, two);
        put_bytes(p->panel + p->at.k_block + PANEL, p->part, two >> 8);
        UNROLLED
        for (int q = 0; q < QUADS; q++)
            codes[q] = (low[j / 4 * QUADS + q] >> j % 4 * 2 & 0x03030303) |
                       (high[q] >> j & 0x01010101) << 2;
        put_codes(layout, p, codes);
    }
}

/* 32 bytes of high bits, 64 of codes, twelve with sixteen scales of 6 bits, and d. */
INLINE void pack_ggml_q3_k(packer *p, int64_t offset, const packed_shape *w)
{
    vu32 high[QUADS], before[4], tail[4], scales[4];
    read_words(high, p, offset, QUADS);
    read_words(before, p, offset + 92, 4);
    read_words(tail, p, offset + 94, 4);
    put_halves(p->panel + p->at.header, p->part, tail[3] >> 16);
    UNROLLED
    for (int i = 0; i < 4; i++)
        scales[i] = (before[1 + i % 2] >> i / 2 * 4 & NIBBLES) | (before[3] >> 2 * i & 0x03030303)
                                                                     << 4;
    pack_ggml_low_bits(TK_LAYOUT_Q3_K, p, offset + 32, scales, high, w);
}

/* Sixteen bytes that each have a scale and a min, 64 of codes, d and dmin. */
INLINE void pack_ggml_q2_k(packer *p, int64_t offset, const packed_shape *w)
{
    const vu32 none[QUADS] = {0};
    vu32 scales[4], tail[4];
    read_words(scales, p, offset, 4);
    read_words(tail, p, offset + 68, 4);
    put_halves(p->panel + p->at.header, p->part, tail[3]);
    put_halves(p->panel + p->at.header + 2 * PANEL, p->part, tail[3] >> 16);
    pack_ggml_low_bits(TK_LAYOUT_Q2_K, p, offset + 16, scales, none, w);
}

INLINE void pack_ggml(tk_layout layout, packer *p, const pack_tile *tile)
{
    const weight_format info = formats[layout];
    for (int64_t group = 0; group < tile->count / info.group_k_blocks; group++) {
        const int64_t offset = group * info.about.ggml_bytes;
        if (layout == TK_LAYOUT_Q2_K)
            pack_ggml_q2_k(p, offset, tile->w);
        else if (layout == TK_LAYOUT_Q3_K)
            pack_ggml_q3_k(p, offset, tile->w);
        else if (layout == TK_LAYOUT_Q4_K || layout == TK_LAYOUT_Q5_K)
            pack_ggml_k(layout, p, offset, tile->w);
        else if (layout == TK_LAYOUT_Q6_K)
            pack_ggml_q6_k(p, offset, tile->w);
        else if (layout == TK_LAYOUT_IQ4_XS)
            pack_ggml_iq4_xs(p, offset, tile->w);
        else
            pack_ggml_block(layout, p, offset, tile->w);
    }
}

#endif
