/* Reading keys and values from a cache, as vectors of words. */
#ifndef KERNELS_ATTENTION_READ_H
#define KERNELS_ATTENTION_READ_H

#include "kernels/attention/lookahead.h"
#include "kernels/vector/float8.h"
#include "kernels/vector/transpose.h"

enum { BLOCK_CHANNELS = 32, BLOCK_SCALE_BYTES = 2 }; /* of q8_0 and q4_0 */

/* Rows have a multiple of 16 channels, so no register tile need be narrower than this. */
enum { LEAST_VECTORS = LANES == 4 ? VECTOR_REGISTERS / 8 : 16 / LANES };

INLINE bool has_blocks(tk_dtype cache)
{
    return cache == TK_Q8_0 || cache == TK_Q4_0;
}

/* The bytes of a channel, as the lookahead is paced. Rows of blocks are a little longer than their
 * codes, and so take one more line. */
INLINE int64_t paced_bytes(tk_dtype cache)
{
    return cache == TK_Q8_0 ? 2 : cache == TK_Q4_0 ? 1 : dtype_bytes(cache);
}

/* Vector number `index` of a run of floats. */
INLINE vf32 load_floats(tk_dtype cache, const void *run, int64_t index)
{
    return dtype_bytes(cache) > 1 ? widen(cache, run, index) : decode_bytes(cache, run, index);
}

/* 16 bytes of LANES / 4 rows: rows 0, 4, 8 and so on, each in a group. */
INLINE vu32 load_every_fourth(const char *start, const int64_t *offsets)
{
    const char *groups[LANES / 4];
    UNROLLED
    for (int g = 0; g < LANES / 4; g++)
        groups[g] = start + offsets[4 * g];
    return (vu32)vu8_join_groups(groups);
}

/* 16 bytes of LANES rows. Lane i of v[j] is word j of row i. */
INLINE void load_row_columns(vu32 v[4], const char *start, const int64_t *offsets)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        v[i] = load_every_fourth(start, offsets + i);
    transpose_words(v);
}

/* ---- int8 ---- */

INLINE vu8 even_bytes(vu32 v)
{
#if defined(NATIVE) && defined(__x86_64__)
    return (vu8)vi16_dot2((vu8)vi16_splat(1), (vi8)v);
#else
    return (vu8)((vi16)((vu16)v << 8) >> 8);
#endif
}

INLINE vu8 odd_bytes(vu32 v)
{
    return (vu8)((vi16)v >> 8);
}

/* A step of two neighbouring positions. A word has one channel of both, and vector j has channels
 * j, j + 4 and so on. */
INLINE void pair_values(vu8 pairs[4], const char *start, const int64_t offsets[2], step s)
{
    spare room[2];
    const vu32 a = (vu32)vu8_load(step_source(&room[0], start + offsets[0], 1, s), 0);
    const vu32 b = (vu32)vu8_load(step_source(&room[1], start + offsets[1], 1, s), 0);
    const vu32 low = (vu32)vu16_join_halves(a, b << 16), high = (vu32)vu16_join_halves(a >> 16, b);
    pairs[0] = even_bytes(low);
    pairs[1] = odd_bytes(low);
    pairs[2] = even_bytes(high);
    pairs[3] = odd_bytes(high);
}

/* Undoes that order, for a step of sums. */
INLINE void to_channel_order(vu32 v[4])
{
#if VECTOR_BYTES > 16
    const vu32 lanes = (vu32)lane_numbers();
    UNROLLED
    for (int j = 0; j < 4; j++)
        v[j] = vu32_permute(v[j], lanes % 4 * (LANES / 4) + lanes / 4);
#endif
    transpose_words(v);
}

/* ---- Values that become floats. A lane is a channel. ---- */

/* From the start of a row to a channel, or to its block. */
INLINE int64_t bytes_before(tk_dtype cache, int64_t channel)
{
    return (has_blocks(cache) ? channel / BLOCK_CHANNELS : channel) * dtype_bytes(cache);
}

/* Vector number `index` of so many from there. In a block, the first vector is `within` channels
 * further on. A code times its scale is exact. */
INLINE vf32 load_values(tk_dtype cache, const char *start, unsigned within, int index, int vectors)
{
    if (cache == TK_E4M3FN && vectors > 1) { /* two vectors share the steps to f16 */
        int8_t codes __attribute__((vector_size(VECTOR_BYTES / 2)));
        memcpy(&codes, start + index / 2 * sizeof codes, sizeof codes);
        const vu16 halves = fp8_as_f16(cache, __builtin_convertvector(codes, vi16));
        return widen_fp8(cache, &halves, index % 2);
    }
    if (!has_blocks(cache))
        return load_floats(cache, start, index);
    const char *block = start + index * LANES / BLOCK_CHANNELS * dtype_bytes(cache),
               *codes = block + BLOCK_SCALE_BYTES;
    const unsigned channel = within + (unsigned)index * LANES % BLOCK_CHANNELS;
    const vi16 half = vi16_splat(*(const int16_t *)block);
    const vf32 scale = widen(TK_F16, &half, 0);
    if (cache == TK_Q8_0)
        return decode_bytes(TK_INT8, codes + channel, 0) * scale;
    const vi32 nibbles = vi32_load_i8(codes + channel % 16) >> channel / 16 * 4;
#if VECTOR_BYTES == 64 /* a vector has a lane for each code */
    const vf32 table = __builtin_convertvector(lane_numbers() - 8, vf32) * scale;
    return (vf32)vu32_permute((vu32)table, (vu32)nibbles);
#else
    return __builtin_convertvector((nibbles & 15) - 8, vf32) * scale;
#endif
}

/* ---- Keys that become floats. A lane is a position, so they are transposed first. ---- */

/* LANES positions, with a channel's together. q8_0 and q4_0 have int8 there. */
typedef struct key_columns {
    band elements;
    const uint16_t *scales; /* LANES for each block */
} key_columns;

/* Each lane's first element, then each lane's second, and so on. */
INLINE vu8 by_element(int64_t size, vu32 words)
{
    static const uint8_t order[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return size == 4   ? (vu8)words
           : size == 2 ? (vu8)vu16_parted(words)
                       : vu8_in_order(vu8_shuffle((vu8)words, vu8_load_groups(order)));
}

/* `groups` times 16 bytes of each row. Rows that are a power of two apart evict each other from L1,
 * so as much of a line is taken at once as the registers hold. */
INLINE void transpose_groups(int64_t size, int groups, char *to, const char *start,
                             const int64_t *offsets)
{
    vu32 words[4][4];
    FORGET_LOADS();
    UNROLLED
    for (int i = 0; i < 4; i++) {
        UNROLLED
        for (int g = 0; g < groups; g++)
            words[g][i] = load_every_fourth(start + 16 * g, offsets + i);
    }
    UNROLLED
    for (int g = 0; g < groups; g++) {
        transpose_words(words[g]);
        UNROLLED
        for (int j = 0; j < 4; j++)
            vu8_store(to, 4 * g + j, by_element(size, words[g][j]));
    }
}

/* Transposing asks for half as many bytes ahead as it reads, and the product for the rest. */
INLINE void transpose_elements(int64_t size, char *to, const char *start, const int64_t *offsets,
                               int64_t channels, lookahead *ahead)
{
    enum { GROUPS = VECTOR_REGISTERS / 8 };
    const int64_t bytes = channels * size;
    int64_t at = 0;
    for (; at + 16 * GROUPS <= bytes; at += 16 * GROUPS) {
        UNROLLED
        for (int read = 0; read < 16 * GROUPS * LANES; read += 2 * LOOK_BYTES)
            look_ahead(TO_L1, ahead);
        transpose_groups(size, GROUPS, to + at * LANES, start + at, offsets);
    }
    for (; at < bytes; at += 16)
        transpose_groups(size, 1, to + at * LANES, start + at, offsets);
}

INLINE void transpose_blocks(tk_dtype cache, char *to, const char *block, const int64_t *offsets,
                             int64_t channels, lookahead *ahead)
{
    uint16_t *scales = (uint16_t *)(to + channels * LANES);
    for (int64_t c = 0; c < channels; c += BLOCK_CHANNELS) {
        look_ahead(TO_L1, ahead);
        transpose_groups(1, cache == TK_Q8_0 ? 2 : 1, to, block + BLOCK_SCALE_BYTES, offsets);
        if (cache == TK_Q4_0) {
            UNROLLED
            for (int j = 0; j < 4; j++) {
                const vu8 nibbles = vu8_load(to, j);
                vu8_store(to, j, (nibbles & 15) - 8);
                vu8_store(to, 4 + j, (nibbles >> 4) - 8);
            }
        }
        UNROLLED
        for (int i = 0; i < LANES; i++) {
            scales[i] = *(const uint16_t *)(block + offsets[i]);
            FORGET_LOADS(); /* or they would be shuffled into a vector first */
        }
        to += BLOCK_CHANNELS * LANES;
        block += dtype_bytes(cache);
        scales += LANES;
    }
}

/* These serve every product, and every dtype of a size, so they are not inlined. */
#define TRANSPOSER(name, function, kind)                                                     \
    static __attribute__((noinline)) void name(char *to, const cache_rows *from, int64_t at, \
                                               lookahead *ahead)                             \
    {                                                                                        \
        function(kind, to, from->start, from->offsets + at, from->channels, ahead);          \
    }
TRANSPOSER(transpose_bytes, transpose_elements, 1)
TRANSPOSER(transpose_halves, transpose_elements, 2)
TRANSPOSER(transpose_floats, transpose_elements, 4)
TRANSPOSER(transpose_q8_0, transpose_blocks, TK_Q8_0)
TRANSPOSER(transpose_q4_0, transpose_blocks, TK_Q4_0)

/* The positions from `at` on. There is room for two such at a time, numbered 0 and 1. */
INLINE key_columns columns_of(tk_dtype cache, const cache_rows *from, int64_t at, int number,
                              lookahead *ahead)
{
    const int64_t size = has_blocks(cache) ? 1 : dtype_bytes(cache);
    if (!has_blocks(cache) && from->bands) {
        const band own = from->bands[at / BAND];
        for (int64_t bytes = 0; bytes < from->channels * LANES * size; bytes += 2 * LOOK_BYTES)
            look_ahead(TO_L1, ahead);
        return (key_columns){{own.start + at % BAND * size, own.stride}};
    }
    char *to = from->room +
               number * from->channels * LANES * paced_bytes(cache) * (cache == TK_Q4_0 ? 2 : 1);
    (cache == TK_Q8_0   ? transpose_q8_0
     : cache == TK_Q4_0 ? transpose_q4_0
     : size == 1        ? transpose_bytes
     : size == 2        ? transpose_halves
                        : transpose_floats)(to, from, at, ahead);
    return (key_columns){{to, LANES * size}, (const uint16_t *)(to + from->channels * LANES)};
}

/* The scales of the block that has this channel, if there are blocks. */
INLINE vf32 load_key_scales(tk_dtype cache, key_columns k, int64_t channel)
{
    return has_blocks(cache) ? widen(TK_F16, k.scales, channel / BLOCK_CHANNELS) : vf32_splat(1);
}

/* The next channel. */
INLINE vf32 load_keys(tk_dtype cache, key_columns *k, vf32 scales)
{
    const char *channel = k->elements.start;
    k->elements.start += k->elements.stride;
    PIN_OFFSET(k->elements.start);
    return has_blocks(cache) ? decode_bytes(TK_INT8, channel, 0) * scales
                             : load_floats(cache, channel, 0);
}

#endif
