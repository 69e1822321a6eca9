/* Products of int8 weights and rows that have one scale each. The whole sum is an exact integer. */
#ifndef KERNELS_MATMUL_INTEGER_SUM_H
#define KERNELS_MATMUL_INTEGER_SUM_H

#include "kernels/matmul/register_tile.h"

INLINE int32_t sum_row(const char *codes, int64_t k_blocks)
{
    vi32 sums = {0};
    for (int64_t i = 0; i * VECTOR_BYTES < k_blocks * K_BLOCK; i++)
        sums = vi32_add_quads(sums, (vi8)vu8_load(codes, i));
    int32_t sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += sums[i];
    return sum;
}

#define UNPACKED_INT8_BYTES (digit_count(TK_LAYOUT_INT8) * QUADS * QUAD_LINE)

/* Each panel's k_blocks follow each other. */
INLINE void unpack_integers(register_tile t, const product *p)
{
    char *to = p->unpacked;
    for (int panel = 0; panel < round_up(p->panel_count, t.panels); panel++) {
        const char *k_block = p->panels[panel] + p->at.k_block;
        for (int64_t left = range_length(p->k_blocks); left > 0; left--) {
            for (int part = 0; part < PARTS; part++)
                unpack_digits(t.layout, to, k_block, part);
            to += UNPACKED_INT8_BYTES;
            k_block += k_block_bytes_of(t.layout);
        }
    }
}

INLINE void multiply_integers(register_tile t, const product *given)
{
    const product p = *given;
    prefetcher next = prefetcher_of(t, given, 1);
    const char *x[MAX_KERNEL_ROWS], *chunk[STRIP_PANELS], *k_block[STRIP_PANELS];
    const int64_t depth = range_length(p.k_blocks) * K_BLOCK,
                  scale = PANEL * (t.unpacked ? DIGITS_OF_8_BITS : 1);
    EACH_ROW (r, t)
        x[r] = p.x[r] + p.k_blocks.first * K_BLOCK;
    for (int panel = 0; panel < panels_in(t, &p); panel += t.panels) {
        vi32 sums[MAX_KERNEL_ROWS][MAX_VECTORS];
        EACH_ROW (r, t)
            EACH_VECTOR (v, t)
                sums[r][v] = (vi32){0};
        UNROLLED
        for (int i = 0; i < t.panels; i++)
            chunk[i] = t.unpacked ? p.unpacked + (panel + i) * depth * scale
                                  : given->panels[panel + i] + p.at.k_block;
        int64_t k = 0;
        do {
            int64_t offset = k * scale;
            PIN_OFFSET(offset);
            UNROLLED
            for (int i = 0; i < t.panels; i++)
                k_block[i] = chunk[i] + offset;
            prefetch_step(t, &next, k_block_bytes_of(t.layout));
            add_quads(t, sums, k_block, x, k, 0, QUADS);
            PIN_OFFSET(k);
        } while ((k += K_BLOCK) < depth);
        EACH_ROW (r, t) {
            EACH_VECTOR (v, t) {
                const int64_t i = sum_index(r, panel, v);
                PIN(sums[r][v]);
                vu8_store(p.sums, i, (vu8)((vi32)vu8_load(p.sums, i) + sums[r][v]));
            }
        }
    }
}

/* Several planes, or a zero point, can take a sum past 32 bits. f64 holds it exactly. */
INLINE vf32 wide_total(const epilogue *e, const float *sums, int v, const row_header *x)
{
    typedef double wide __attribute__((vector_size(2 * VECTOR_BYTES)));
    wide total = (wide){0} - (double)zero_of(TK_LAYOUT_INT8) * x->sum;
    for (int64_t plane = 0; plane < e->planes; plane++)
        total += __builtin_convertvector((vi32)vu8_load(sums + plane * e->plane_stride, v), wide);
    if (e->weight_sums)
        total -= __builtin_convertvector((vi32)vu8_load(e->weight_sums, v), wide) *
                 (double)x->zero_point;
    return __builtin_convertvector(total, vf32);
}

static void convert_integers(const epilogue *given)
{
    const epilogue e = *given;
    for (int64_t r = 0; r < e.rows; r++) {
        const row_header x = *header_of(e.x[r]);
        float *sums = e.sums + r * STRIP;
        if (e.planes > 1 || e.weight_sums) {
            for (int v = 0; v * LANES < e.columns; v++)
                vu8_store(sums, v, (vu8)(wide_total(&e, sums, v, &x) * x.scale));
            continue;
        }
        UNROLLED
        for (int v = 0; v < STRIP / LANES; v++)
            vu8_store(sums, v,
                      (vu8)(to_float((vi32)((vu32)vu8_load(sums, v) -
                                            (uint32_t)(zero_of(TK_LAYOUT_INT8) * x.sum))) *
                            x.scale));
    }
}

#endif
