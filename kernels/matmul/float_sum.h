/* Products of floats. Each span of 64 values of k is summed from 0 by fused multiply-adds, with k
 * rising, and is then added to the sum. */
#ifndef KERNELS_MATMUL_FLOAT_SUM_H
#define KERNELS_MATMUL_FLOAT_SUM_H

#include "kernels/matmul/register_tile.h"

INLINE range depth_of(const product *p)
{
    return items_of(p->k_blocks, K_BLOCK, p->w->k);
}

/* Widens each panel's chunk to f32, one after the other. */
INLINE void unpack_floats(register_tile t, const product *p)
{
    const int64_t vectors = range_length(depth_of(p)) * PARTS;
    for (int panel = 0; panel < round_up(p->panel_count, t.panels); panel++) {
        const char *from = p->panels[panel] + p->at.k_block;
        char *to = p->unpacked + panel * vectors * VECTOR_BYTES;
        for (int64_t i = 0; i < vectors; i++)
            vu8_store(to, i, (vu8)widen(formats[t.layout].dtype, from, i));
    }
}

/* `k` counts from the start of the chunk. */
INLINE void add_floats(register_tile t, vf32 sums[][MAX_VECTORS], const char *const chunk[],
                       const char *const x[], int64_t k)
{
    vf32 w[MAX_VECTORS];
    EACH_VECTOR (v, t) {
        w[v] = widen(t.unpacked ? TK_F32 : formats[t.layout].dtype, chunk[v / PARTS],
                     k * PARTS + v % PARTS);
        LOAD_ONCE(w[v]);
    }
    EACH_ROW (r, t) {
        const vf32 value = splat_float(x[r] + 4 * k);
        EACH_VECTOR (v, t)
            sums[r][v] = vf32_fma(w[v], value, sums[r][v]);
    }
}

INLINE void multiply_floats(register_tile t, const product *given)
{
    const product p = *given;
    const range ks = depth_of(&p);
    const int64_t depth = range_length(ks);
    prefetcher next = prefetcher_of(t, given, QUADS);
    const char *x[MAX_KERNEL_ROWS], *chunk[STRIP_PANELS];
    EACH_ROW (r, t)
        x[r] = p.x[r] + 4 * ks.first;
    for (int panel = 0; panel < panels_in(t, &p); panel += t.panels) {
        UNROLLED
        for (int i = 0; i < t.panels; i++)
            chunk[i] = t.unpacked ? p.unpacked + (panel + i) * depth * PANEL * 4
                                  : given->panels[panel + i] + p.at.k_block;
        for (int64_t k = 0; k < depth;) {
            const int64_t end = min64(k + FLOAT_SPAN * K_BLOCK, depth);
            vf32 sums[MAX_KERNEL_ROWS][MAX_VECTORS];
            EACH_ROW (r, t)
                EACH_VECTOR (v, t)
                    sums[r][v] = (vf32){0};
            for (; k + QUAD <= end; k += QUAD) {
                prefetch_step(t, &next, k_block_bytes_of(t.layout) / QUADS);
                UNROLLED
                for (int i = 0; i < QUAD; i++)
                    add_floats(t, sums, chunk, x, k + i);
                PIN_OFFSET(k);
            }
            for (; k < end; k++)
                add_floats(t, sums, chunk, x, k);
            EACH_ROW (r, t)
                EACH_VECTOR (v, t)
                    vu8_store(p.sums, sum_index(r, panel, v),
                              (vu8)(widen(TK_F32, p.sums, sum_index(r, panel, v)) + sums[r][v]));
        }
    }
}

#endif
