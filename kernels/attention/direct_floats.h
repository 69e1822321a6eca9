/* Products of one group of rows with bands of floats, which is too little work to repay packing
 * them. Each sum has the order that it has in a packed product. */
#ifndef KERNELS_ATTENTION_DIRECT_FLOATS_H
#define KERNELS_ATTENTION_DIRECT_FLOATS_H

#include "kernels/attention/pack.h"

/* A lane is a position. */
INLINE void multiply_float_keys(tk_dtype cache, int rows, const product *p, const band_run *from,
                                lookahead *ahead)
{
    enum { PARTS = BAND / LANES };
    const int64_t size = dtype_bytes(cache), together = 16 / size, pitch = p->row_pitch,
                  channels = p->width;
    const float *queries = (const float *)p->rows;
    for (int64_t part = from->numbers.first * PARTS; part < from->numbers.end * PARTS; part++) {
        const band own = {from->starts[part / PARTS], from->stride, from->transposed};
        vf32 sums[ROW_GROUP] = {{0}};
        for (int64_t c = 0; c < channels; c += together) {
            if (part % PARTS == 0) {
                look_ahead(ahead);
                prefetch(TO_L1, from->starts[part / PARTS + 1], c * size * BAND, 16 * BAND);
            }
            vf32 keys[16];
            load_float_keys(cache, keys, own, c, (int)(part % PARTS));
            UNROLLED
            for (int j = 0; j < together; j++) {
                UNROLLED
                for (int row = 0; row < rows; row++)
                    sums[row] =
                        vf32_fma(vf32_splat(queries[row * pitch + c + j]), keys[j], sums[row]);
            }
        }
        UNROLLED
        for (int row = 0; row < rows; row++)
            vu8_store(p->out + row * CHUNK, part, (vu8)sums[row]);
    }
}

/* A lane is a channel. It takes only the positions in `depth`. */
INLINE void multiply_float_values(tk_dtype cache, int rows, const product *p, const band_run *from,
                                  lookahead *ahead)
{
    enum { VECTORS = VECTOR_REGISTERS / 8, WIDTH = VECTORS * LANES };
    const int64_t size = dtype_bytes(cache), pitch = p->out_pitch, channels = p->width;
    const int64_t stride = from->stride;
    const range depth = {max64(p->depth.first, from->numbers.first * BAND),
                         min64(p->depth.end, from->numbers.end * BAND)};
    const bool adds = p->depth.first < depth.first;
    const float *weights = (const float *)p->rows;
    uint32_t *out = p->out;
    spare room;
    EACH_STEP_ONCE(s, channels, WIDTH, {
        vf32 sums[ROW_GROUP][VECTORS];
        UNROLLED
        for (int i = 0; i < rows * VECTORS; i++)
            sums[i / VECTORS][i % VECTORS] =
                adds ? widen(TK_F32, out + i / VECTORS * pitch + s.at, i % VECTORS) : vf32_splat(0);
        for (int64_t at = depth.first; at < depth.end; at++) {
            if (at % (LOOKAHEAD_BYTES / (WIDTH * size)) == 0)
                look_ahead(ahead);
            prefetch(TO_L1, from->starts[(uint64_t)at / BAND + 1],
                     (at & (BAND - 1)) * stride + s.at * size, WIDTH * size);
            const void *run = step_source(
                &room, from->starts[(uint64_t)at / BAND] + (at & (BAND - 1)) * stride, size, s);
            UNROLLED
            for (int k = 0; k < VECTORS; k++) {
                const vf32 values = load_cached(cache, run, k);
                UNROLLED
                for (int row = 0; row < rows; row++)
                    sums[row][k] =
                        vf32_fma(vf32_splat(weights[row * CHUNK + at]), values, sums[row][k]);
            }
        }
        UNROLLED
        for (int i = 0; i < rows * VECTORS; i++) {
            vf32 sum = sums[i / VECTORS][i % VECTORS];
            PIN(sum);
            vu8_store(out + i / VECTORS * pitch + s.at, i % VECTORS, (vu8)sum);
        }
    });
}

INLINE void multiply_direct_floats(tk_dtype cache, int of, const product *p, const band_run *from,
                                   lookahead *ahead)
{
    UNROLLED
    for (int rows = 1; rows <= ROW_GROUP; rows++) {
        if (rows == p->count && of == OF_KEYS)
            multiply_float_keys(cache, rows, p, from, ahead);
        else if (rows == p->count)
            multiply_float_values(cache, rows, p, from, ahead);
    }
}

#endif
