/* Writing packed weights, a vector of outputs at a time: the reverse of decode.h. */
#ifndef KERNELS_PACK_WEIGHTS_ENCODE_H
#define KERNELS_PACK_WEIGHTS_ENCODE_H

#include "kernels/pack_weights/pack_stages.h"
#include "kernels/shared/packed_weights/decode.h"
#include "kernels/vector/transpose.h"

/* One part of a panel, and its rows in the source. */
typedef struct packer {
    char *panel;
    k_block_cursor at;
    int part;
    const char *rows;
    int64_t stride;
} packer;

/* `count` words of each row, a multiple of 4, from a byte offset on. */
INLINE void read_words(vu32 *words, const packer *p, int64_t offset, int count)
{
    UNROLLED
    for (int i = 0; i < count; i += 4)
        load_columns(words + i, p->rows + offset + 4 * i, p->stride);
}

/* The first value of the largest magnitude, where a NaN is the largest. */
INLINE vf32 extreme_of(const vf32 *v, int count)
{
    vf32 extreme = v[0];
    for (int k = 1; k < count; k++)
        extreme = (vf32)SELECT(vi32, magnitude_bits(v[k]) > magnitude_bits(extreme), v[k], extreme);
    return extreme;
}

/* These write the low byte, or the low half, of each lane as an entry of a field. */
INLINE void put_bytes(char *field, int part, vu32 v)
{
    const vi16 halves = vi16_pack((vi32)v & 255, (vi32)v & 255);
    const vu8 bytes = vu8_in_order(vu8_pack(halves, halves));
    memcpy(field + part * LANES, &bytes, LANES);
}

INLINE void put_halves(char *field, int part, vu32 v)
{
    const vi16 halves = vi16_in_order((vi16)vu16_lows(v, v));
    memcpy(field + part * 2 * LANES, &halves, 2 * LANES);
}

INLINE void put_floats(tk_dtype dtype, char *field, int part, vf32 v)
{
    vf32 copies[4] = {v, v, v, v};
    vu8 narrowed[4];
    narrow(dtype, copies, narrowed);
    memcpy(field + part * dtype_bytes(dtype) * LANES, narrowed, (size_t)dtype_bytes(dtype) * LANES);
}

/* Writes a k_block's unsigned codes, a quad to a word. */
INLINE void put_codes(tk_layout layout, const packer *p, const vu32 codes[QUADS])
{
    char *lines = p->panel + p->at.k_block + PANEL * formats[layout].prefix_bytes;
    const int low = low_bits_of(layout), high = formats[layout].bits - low;
    vu32 out[QUADS] = {0};
    UNROLLED
    for (int q = 0; q < QUADS; q++) {
        if (formats[layout].bits == 8) {
            out[q] = codes[q];
            continue;
        }
        out[q * low / 8] |= (codes[q] & 0x01010101U * ((1U << low) - 1)) << q * low % 8;
        if (high > 0)
            out[low + q * high / 8] |= (codes[q] >> low & 0x01010101U * ((1U << high) - 1))
                                       << q * high % 8;
    }
    UNROLLED
    for (int line = 0; line < formats[layout].bits; line++)
        vu8_store(lines + line * QUAD_LINE, p->part, (vu8)out[line]);
}

#endif
