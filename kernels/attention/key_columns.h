/* Keys that become floats. A lane is a position, so they are transposed first, while they are still
 * narrow. */
#ifndef KERNELS_ATTENTION_KEY_COLUMNS_H
#define KERNELS_ATTENTION_KEY_COLUMNS_H

#include "kernels/attention/read.h"

/* LANES positions, with a channel's together. */
typedef struct key_columns {
    band elements;
    const uint16_t *scales; /* LANES for each block */
} key_columns;

INLINE bool is_fp8(tk_dtype cache)
{
    return cache == TK_E4M3FN || cache == TK_E5M2;
}

/* Of an element there. q8_0 and q4_0 have int8, and e4m3fn and e5m2 what fp8_as_f16 makes. */
INLINE int64_t column_bytes(tk_dtype cache)
{
    return has_blocks(cache) ? 1 : is_fp8(cache) ? 2 : dtype_bytes(cache);
}

/* Word `index` of each row, as each lane's first element, then each lane's second, and so on. */
INLINE void store_elements(tk_dtype cache, char *to, int index, vu32 words)
{
    static const uint8_t by_byte[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15},
                         by_parity[16] = {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15};
    if (is_fp8(cache)) {
        const vu32 pairs =
            (vu32)vi16_in_order((vi16)vu8_shuffle((vu8)words, vu8_load_groups(by_parity)));
        vu8_store(to, 2 * index, (vu8)fp8_as_f16(cache, (vi16)even_bytes(pairs)));
        vu8_store(to, 2 * index + 1, (vu8)fp8_as_f16(cache, (vi16)odd_bytes(pairs)));
    } else if (column_bytes(cache) == 1) {
        const vu8 bytes = vu8_in_order(vu8_shuffle((vu8)words, vu8_load_groups(by_byte)));
        vu8_store(to, index, cache == TK_Q4_0 ? (bytes & 15) - 8 : bytes);
        if (cache == TK_Q4_0)
            vu8_store(to, 4 + index, (bytes >> 4) - 8);
    } else {
        vu8_store(to, index, cache == TK_F32 ? (vu8)words : (vu8)vu16_parted(words));
    }
}

/* `groups` times 16 bytes of each row. Rows that are a power of two apart evict each other from L1,
 * so as much of a line is taken at once as the registers hold. */
INLINE void transpose_groups(tk_dtype cache, int groups, char *to, const char *start,
                             const int64_t *offsets)
{
    vu8 rows[4][4];
    FORGET_LOADS();
    UNROLLED
    for (int i = 0; i < 4; i++)
        load_every_fourth(rows[i], groups, start, offsets + i);
    UNROLLED
    for (int g = 0; g < groups; g++) {
        vu32 words[] = {(vu32)rows[0][g], (vu32)rows[1][g], (vu32)rows[2][g], (vu32)rows[3][g]};
        transpose_words(words);
        UNROLLED
        for (int j = 0; j < 4; j++)
            store_elements(cache, to, 4 * g + j, words[j]);
    }
}

/* Transposing asks for half as many bytes ahead as it reads, and the product for the rest. */
INLINE void transpose_elements(tk_dtype cache, char *to, const char *start, const int64_t *offsets,
                               int64_t channels, lookahead *ahead)
{
    enum { GROUPS = VECTOR_REGISTERS / 8 };
    const int64_t bytes = channels * dtype_bytes(cache),
                  growth = LANES * column_bytes(cache) / dtype_bytes(cache);
    int64_t at = 0;
    for (; at + 16 * GROUPS <= bytes; at += 16 * GROUPS) {
        UNROLLED
        for (int read = 0; read < 16 * GROUPS * LANES; read += 2 * LOOK_BYTES)
            look_ahead(ahead);
        transpose_groups(cache, GROUPS, to + at * growth, start + at, offsets);
    }
    for (; at < bytes; at += 16)
        transpose_groups(cache, 1, to + at * growth, start + at, offsets);
}

INLINE void transpose_blocks(tk_dtype cache, char *to, const char *block, const int64_t *offsets,
                             int64_t channels, lookahead *ahead)
{
    uint16_t *scales = (uint16_t *)(to + channels * LANES);
    for (int64_t c = 0; c < channels; c += BLOCK_CHANNELS) {
        look_ahead(ahead);
        transpose_groups(cache, cache == TK_Q8_0 ? 2 : 1, to, block + BLOCK_SCALE_BYTES, offsets);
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

/* These serve every product, so they are not inlined. f16's serves bf16 too. */
#define TRANSPOSER(cache, function)                                                           \
    static __attribute__((noinline)) void transpose_##cache(char *to, const cache_rows *from, \
                                                            int64_t at, lookahead *ahead)     \
    {                                                                                         \
        function(TK_##cache, to, from->start, from->offsets + at, from->channels, ahead);     \
    }
TRANSPOSER(E4M3FN, transpose_elements)
TRANSPOSER(E5M2, transpose_elements)
TRANSPOSER(HIFLOAT8, transpose_elements)
TRANSPOSER(F16, transpose_elements)
TRANSPOSER(F32, transpose_elements)
TRANSPOSER(Q8_0, transpose_blocks)
TRANSPOSER(Q4_0, transpose_blocks)

/* Keys that the cache has transposed already are read where they lie, but for fp8. */
INLINE key_columns columns_in_cache(tk_dtype cache, char *room, const cache_rows *from, int64_t at,
                                    lookahead *ahead)
{
    const int64_t size = dtype_bytes(cache), channels = from->channels;
    band own = from->bands[at / BAND];
    own.start += at % BAND * size;
    for (int64_t bytes = 0; bytes < channels * LANES * size; bytes += 2 * LOOK_BYTES)
        look_ahead(ahead);
    if (!is_fp8(cache))
        return (key_columns){own};
#pragma GCC unroll 4
    for (int64_t c = 0; c < channels; c++, own.start += own.stride) {
        const vu16 halves = fp8_as_f16(cache, vi16_load_i8(own.start));
        memcpy(room + c * 2 * LANES, &halves, 2 * LANES);
    }
    return (key_columns){{room, 2 * LANES}};
}

/* The positions from `at` on. There is room for two such at a time, numbered 0 and 1. */
INLINE key_columns columns_of(tk_dtype cache, const cache_rows *from, int64_t at, int number,
                              lookahead *ahead)
{
    char *to = from->room + number * from->channels * LANES * (cache == TK_F32 ? 4 : 2);
    if (!has_blocks(cache) && from->bands)
        return columns_in_cache(cache, to, from, at, ahead);
    (cache == TK_E4M3FN     ? transpose_E4M3FN
     : cache == TK_E5M2     ? transpose_E5M2
     : cache == TK_HIFLOAT8 ? transpose_HIFLOAT8
     : cache == TK_F32      ? transpose_F32
     : cache == TK_Q8_0     ? transpose_Q8_0
     : cache == TK_Q4_0     ? transpose_Q4_0
                            : transpose_F16)(to, from, at, ahead);
    return (key_columns){{to, LANES * column_bytes(cache)},
                         (const uint16_t *)(to + from->channels * LANES)};
}

/* The scales of the block that has this channel, if there are blocks. */
INLINE vf32 load_key_scales(tk_dtype cache, key_columns k, int64_t channel)
{
    return has_blocks(cache)
               ? widen(TK_F16, k.scales, (int64_t)((uint64_t)channel / BLOCK_CHANNELS))
               : vf32_splat(1);
}

/* The next channel. */
INLINE vf32 load_keys(tk_dtype cache, key_columns *k, vf32 scales)
{
    const void *channel = k->elements.start;
    k->elements.start += k->elements.stride;
    PIN_OFFSET(k->elements.start);
    return has_blocks(cache) ? decode_bytes(TK_INT8, channel, 0) * scales
           : is_fp8(cache)   ? widen_fp8(cache, channel, 0)
                             : load_floats(cache, channel, 0);
}

#endif
