/* Reading keys and values from a cache, as vectors of words. */
#ifndef KERNELS_ATTENTION_READ_H
#define KERNELS_ATTENTION_READ_H

#include "kernels/attention/attention_stages.h"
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

/* For step `number` of a loop that takes so many bytes of each of some rows. It asks L1 for as many
 * of the later rows: a line of each in turn, where the step has come to. */
INLINE void ask_for_rows(int rows, int64_t bytes, const char *column, const int64_t *later,
                         uint64_t number)
{
    const uint64_t steps = (uint64_t)(CACHE_LINE / bytes), lines = (uint64_t)rows / steps;
    UNROLLED
    for (uint64_t i = 0; i < lines; i++)
        prefetch_line(TO_L1, column, later[number % steps * lines + i]);
}

/* Rows 0, 4, 8 and so on, each in a group. Vector number i has their bytes from 16 * i on. */
INLINE void load_every_fourth(vu8 *v, int count, const char *start, const int64_t *offsets)
{
    UNROLLED
    for (int i = 0; i < count; i += 2) {
        const char *groups[LANES / 4];
        UNROLLED
        for (int g = 0; g < LANES / 4; g++)
            groups[g] = start + offsets[4 * g] + 16 * i;
        if (i + 1 < count)
            vu8_join_groups_twice(v + i, groups);
        else
            v[i] = vu8_join_groups(groups);
    }
}

/* 16 bytes of LANES rows. Lane i of v[j] is word j of row i. */
INLINE void load_row_columns(vu32 v[4], const char *start, const int64_t *offsets)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        load_every_fourth((vu8 *)&v[i], 1, start, offsets + i);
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

/* Vector number `index` from there. In a block, the first vector is `within` channels
 * further on. A code times its scale is exact. */
INLINE vf32 load_values(tk_dtype cache, const char *start, unsigned within, int index)
{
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

#endif
