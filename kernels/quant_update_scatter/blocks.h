/* Quantising rows into ggml's q8_0 and q4_0, with a block in each lane. */
#ifndef KERNELS_QUANT_UPDATE_SCATTER_BLOCKS_H
#define KERNELS_QUANT_UPDATE_SCATTER_BLOCKS_H

#include "kernels/shared/scaled_rows/feeder.h"
#include "kernels/vector/convert.h"
#include "kernels/vector/transpose.h"

enum { BLOCK_VALUES = 32 };

/* Up to LANES blocks, from any rows. */
typedef struct block_batch {
    _Alignas(CACHE_LINE) float values[LANES][BLOCK_VALUES];
    char *places[LANES];
    int count;
} block_batch;

/* A value times its multiplier is at most 127, or 8. */
INLINE vu32 code_of(tk_dtype var, vf32 v)
{
    return var == TK_Q8_0
               ? (vu32)vf32_round(v) & 255
               : (vu32) __builtin_convertvector(vf32_min(v + 8.5f, vf32_splat(15)), vi32);
}

/* A block that is not finite gets the scale NaN, and one too small to invert the codes of 0. */
INLINE void write_blocks(tk_dtype var, const block_batch *batch)
{
    const int64_t code_bytes = dtype_bytes(var) - 2;
    vf32 v[BLOCK_VALUES], extreme = {0}; /* the first value of the largest magnitude */
    vi32 absmax = {0};
    for (int i = 0; i < BLOCK_VALUES; i += 4) {
        load_columns((vu32 *)v + i, (const char *)&batch->values[0][i], sizeof *batch->values);
        UNROLLED
        for (int k = i; k < i + 4; k++) {
            extreme = (vf32)SELECT(vi32, magnitude_bits(v[k]) > absmax, v[k], extreme);
            absmax = vi32_max(absmax, magnitude_bits(v[k]));
        }
    }
    const vf32 scale = var == TK_Q8_0 ? (vf32)absmax / 127 : extreme / -8,
               multiplier = var == TK_Q8_0 ? 127 / (vf32)absmax : 1 / scale;
    const vi32 finite = absmax < F32_INFINITY,
               usable = finite & (magnitude_bits(multiplier) < F32_INFINITY);
    const vf32 stored = (vf32)SELECT(vi32, finite, scale, vu32_splat(F32_NAN));
    uint16_t halves[2 * LANES];
    vu8_store(halves, 0, (vu8)vf32_to_f16(stored, stored));

    char codes[LANES][BLOCK_VALUES];
    for (int at = 0; at < code_bytes; at += 16) {
        vu32 words[4] = {{0}};
        UNROLLED
        for (int i = 0; i < 16; i++) {
            vu32 byte = code_of(var, (vf32)((vi32)(v[at + i] * multiplier) & usable));
            if (var == TK_Q4_0)
                byte |= code_of(var, (vf32)((vi32)(v[16 + i] * multiplier) & usable)) << 4;
            words[i / 4] |= byte << i % 4 * 8;
        }
        store_columns(codes[0] + at, sizeof *codes, words);
    }
    for (int i = 0; i < batch->count; i++) {
        memcpy(batch->places[i], &halves[i], 2);
        for (int at = 0; at < code_bytes; at += 16)
            memcpy(batch->places[i] + 2 + at, codes[i] + at, 16);
    }
}

static __attribute__((noinline)) void write_batch(tk_dtype var, block_batch *batch)
{
    memset(batch->values + batch->count, 0, (size_t)(LANES - batch->count) * sizeof *batch->values);
    if (var == TK_Q8_0)
        write_blocks(TK_Q8_0, batch);
    else
        write_blocks(TK_Q4_0, batch);
    batch->count = 0;
}

INLINE void quantise_blocks(tk_dtype updates, tk_dtype var, scaled_run run)
{
    const int64_t bytes = BLOCK_VALUES * dtype_bytes(updates);
    block_batch batch;
    batch.count = 0;
    for (int64_t row = 0; row < run.rows; row++) {
        for (int64_t block = 0; block < run.count / BLOCK_VALUES; block++) {
            const char *src = run.src + row * run.src_stride + block * bytes;
            char *dst = run.dst + row * run.dst_stride + block * dtype_bytes(var);
            prefetch(TO_L2, (const void *)run.prefetch_at,
                     row * run.prefetch_stride + block * bytes, bytes);
            prefetch_line(FOR_STORES, dst, 0);
            UNROLLED
            for (int k = 0; k < BLOCK_VALUES / LANES; k++)
                vu8_store(batch.values[batch.count], k, (vu8)widen(updates, src, k));
            batch.places[batch.count++] = dst;
            if (batch.count == LANES)
                write_batch(var, &batch);
        }
    }
    if (batch.count > 0)
        write_batch(var, &batch);
}

#endif
