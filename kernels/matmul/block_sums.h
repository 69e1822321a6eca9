/* Products of weights and rows that both have scales for k_blocks. With k rising,
 *
 *     t = float(the k_block's exact integer sum) * weight scale
 *     t = fma(weight min, the sum of the row's codes, t)          where weights have a min
 *     sum = fma(t, the row's scale, sum)
 */
#ifndef KERNELS_MATMUL_BLOCK_SUMS_H
#define KERNELS_MATMUL_BLOCK_SUMS_H

#include "kernels/matmul/register_tile.h"
#include "kernels/vector/transpose.h"

/* Integer sums start from the bits of this float, and so are always it plus their value: those of a
 * k_block stay under 2^22. A scale of up to 22 bits times the float is exact. So one multiply-add
 * takes that off again and gives the first line above, with no conversion. */
#define ORIGIN 0x1.8p23f
enum { ORIGIN_BITS = 0x4B400000 };

/* Only 4-bit groups can have scales of 24 bits. */
INLINE bool counts_from_origin(tk_layout layout)
{
    return layout != ANY_GROUPS;
}

/* ---- A prepared row's sums ---- */

/* With a min they are floats. Otherwise each is the start of its k_block's integer sums, which
 * takes off what the weights' zero adds. */
INLINE void sum_blocks(tk_layout layout, char *codes, int64_t k_blocks, const activations *x)
{
    const int length = K_BLOCK / halves_of(layout);
    for (int64_t i = 0; i * LANES < k_blocks * halves_of(layout); i++) {
        vi32 sums = {0};
        UNROLLED
        for (int at = 0; at < length; at += 16) {
            vu32 quads[4];
            load_columns(quads, codes + i * LANES * length + at, length);
            UNROLLED
            for (int q = 0; q < 4; q++)
                sums = vi32_add_quads(sums, (vi8)quads[q]);
        }
        vu8_store(codes + x->sums_offset, i,
                  formats[layout].has_min ? (vu8)to_float(sums)
                                          : (vu8)(ORIGIN_BITS - zero_of(layout) * sums));
    }
}

/* ---- A k_block's factors ---- */

typedef struct block_factors {
    vf32 scale, min;
    vf32 origin; /* -ORIGIN times the scale */
} block_factors;

INLINE block_factors decode_factors(tk_layout layout, const weight_format *info, const char *header,
                                    const char *k_block, int half, int part)
{
    const vf32 scale = scale_of(layout, info, header, k_block, half, part);
    return (block_factors){
        scale,
        formats[layout].has_min ? min_of(layout, info, header, k_block, half, part) : (vf32){0},
        scale * -ORIGIN};
}

/* An unpacked k_block of one panel has its digits, and then a line for each factor of each half. */
enum { SCALE_LINE, ORIGIN_LINE, MIN_LINE };

INLINE int64_t factor_offset(tk_layout layout, int line, int half)
{
    return (digit_count(layout) * QUADS + line * halves_of(layout) + half) * QUAD_LINE;
}

INLINE int64_t unpacked_bytes(tk_layout layout)
{
    return factor_offset(layout, MIN_LINE + formats[layout].has_min, 0);
}

INLINE void unpack_blocks(register_tile t, const product *given)
{
    const product p = *given;
    const weight_format info = formats[p.w->layout];
    k_block_cursor at = p.at;
    char *to = p.unpacked;
    for (int64_t b = p.k_blocks.first; b < p.k_blocks.end; b++, next_k_block(&at, t.layout, p.w)) {
        for (int panel = 0; panel < round_up(p.panel_count, t.panels); panel++) {
            const char *header = given->panels[panel] + at.header,
                       *k_block = given->panels[panel] + at.k_block;
            char *lines = to + panel * unpacked_bytes(t.layout);
            for (int part = 0; part < PARTS; part++) {
                unpack_digits(t.layout, lines, k_block, part);
                UNROLLED
                for (int half = 0; half < halves_of(t.layout); half++) {
                    const block_factors f =
                        decode_factors(t.layout, &info, header, k_block, half, part);
                    vu8_store(lines + factor_offset(t.layout, SCALE_LINE, half), part,
                              (vu8)f.scale);
                    if (counts_from_origin(t.layout))
                        vu8_store(lines + factor_offset(t.layout, ORIGIN_LINE, half), part,
                                  (vu8)f.origin);
                    if (formats[t.layout].has_min)
                        vu8_store(lines + factor_offset(t.layout, MIN_LINE, half), part,
                                  (vu8)f.min);
                }
            }
        }
        to += STRIP_PANELS * unpacked_bytes(t.layout);
    }
}

INLINE block_factors factors_of(register_tile t, const weight_format *info, const char *header,
                                const char *k_block, int half, int part)
{
    if (!t.unpacked)
        return decode_factors(t.layout, info, header, k_block, half, part);
    return (block_factors){
        widen(TK_F32, k_block + factor_offset(t.layout, SCALE_LINE, half), part),
        formats[t.layout].has_min
            ? widen(TK_F32, k_block + factor_offset(t.layout, MIN_LINE, half), part)
            : (vf32){0},
        widen(TK_F32, k_block + factor_offset(t.layout, ORIGIN_LINE, half), part)};
}

/* ---- The micro-kernel ---- */

/* The t of the formula above. */
INLINE vf32 block_term(tk_layout layout, vi32 sum, block_factors f, vf32 sum_of_codes)
{
    const vf32 term = counts_from_origin(layout) ? vf32_fma((vf32)sum, f.scale, f.origin)
                                                 : to_float(sum) * f.scale;
    return formats[layout].has_min ? vf32_fma(f.min, sum_of_codes, term) : term;
}

/* The float sums stay in registers if those have room for them beside the integer sums, the
 * weights and a quad of x. Otherwise they are updated where they lie, in L1. */
INLINE bool holds_sums(register_tile t)
{
    const int vectors = t.panels * PARTS, sets = adds_in_one_run(t.layout) ? 2 : 3;
    return sets * t.rows * vectors + vectors + 3 <= VECTOR_REGISTERS;
}

/* What a k_block's integer sums start from, given the row's entry for it. */
INLINE vi32 block_start(tk_layout layout, const char *x_sum)
{
    return (vi32)(formats[layout].has_min ? vu32_splat(counts_from_origin(layout) ? ORIGIN_BITS : 0)
                                          : splat_word(x_sum));
}

/* Where adding that takes an instruction anyway, it comes last, and so needs no registers. */
enum { STARTS_LAST = DIGITS_OF_8_BITS > 1 };

/* Where a tile finds a k_block of each of its panels. */
typedef struct k_blocks_at {
    const char *header[STRIP_PANELS], *k_block[STRIP_PANELS];
} k_blocks_at;

/* Block b, or one half of it, of the panels from `panel` on. */
INLINE void add_k_block(register_tile t, vf32 held[][MAX_VECTORS], const product *p,
                        const weight_format *info, const k_blocks_at *w, const char *const x[],
                        int64_t b, int half, int panel)
{
    const int quads = QUADS / halves_of(t.layout);
    const int64_t x_sum = p->sums_offset + 4 * (b * halves_of(t.layout) + half);
    vi32 sums[MAX_KERNEL_ROWS][MAX_VECTORS];
    EACH_ROW (r, t)
        EACH_VECTOR (v, t)
            sums[r][v] = STARTS_LAST ? (vi32){0} : block_start(t.layout, x[r] + x_sum);
    add_quads(t, sums, w->k_block, x, b * K_BLOCK, half * quads, quads);

    EACH_VECTOR (v, t) {
        const block_factors f =
            factors_of(t, info, w->header[v / PARTS], w->k_block[v / PARTS], half, v % PARTS);
        EACH_ROW (r, t) {
            if (STARTS_LAST)
                sums[r][v] += block_start(t.layout, x[r] + x_sum);
            const vf32 term = block_term(t.layout, sums[r][v], f, splat_float(x[r] + x_sum));
            const vf32 scale = splat_float(x[r] + p->scales_offset + 4 * b);
            const int64_t i = sum_index(r, panel, v);
            if (holds_sums(t))
                held[r][v] = vf32_fma(term, scale, held[r][v]);
            else
                vu8_store(p->sums, i, (vu8)vf32_fma(term, scale, widen(TK_F32, p->sums, i)));
        }
    }
}

INLINE void multiply_blocks(register_tile t, const product *given)
{
    const product p = *given;
    assume(p.k_blocks.first < p.k_blocks.end);
    const weight_format info = formats[p.w->layout];
    const int64_t header_bytes =
        formats[t.layout].group_k_blocks == 1 ? PANEL * formats[t.layout].header_bytes : 0;
    prefetcher next = prefetcher_of(t, given, 1);
    const char *x[MAX_KERNEL_ROWS];
    EACH_ROW (r, t)
        x[r] = p.x[r];
    for (int panel = 0; panel < panels_in(t, &p); panel += t.panels) {
        vf32 held[MAX_KERNEL_ROWS][MAX_VECTORS];
        EACH_ROW (r, t)
            EACH_VECTOR (v, t)
                held[r][v] = widen(TK_F32, p.sums, sum_index(r, panel, v));
        const char *start[STRIP_PANELS], *unpacked = p.unpacked + panel * unpacked_bytes(t.layout);
        UNROLLED
        for (int i = 0; i < t.panels; i++)
            start[i] = given->panels[panel + i];
        k_block_cursor at = p.at;
        for (int64_t b = p.k_blocks.first; b < p.k_blocks.end; b++) {
            k_blocks_at w;
            UNROLLED
            for (int i = 0; i < t.panels; i++) {
                w.header[i] = start[i] + at.header;
                w.k_block[i] =
                    t.unpacked ? unpacked + i * unpacked_bytes(t.layout) : start[i] + at.k_block;
            }
            prefetch_step(t, &next, header_bytes + k_block_bytes_of(t.layout));
            add_k_block(t, held, &p, &info, &w, x, b, 0, panel);
            if (halves_of(t.layout) == 2)
                add_k_block(t, held, &p, &info, &w, x, b, 1, panel);
            unpacked += STRIP_PANELS * unpacked_bytes(t.layout);
            if (!t.unpacked)
                next_k_block(&at, t.layout, p.w);
        }
        if (!holds_sums(t))
            continue;
        EACH_ROW (r, t) {
            EACH_VECTOR (v, t) {
                PIN(held[r][v]);
                vu8_store(p.sums, sum_index(r, panel, v), (vu8)held[r][v]);
            }
        }
    }
}

#endif
