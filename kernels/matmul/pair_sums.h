/* The sums of block_sums.h, superblock_sums.h and integer_sum.h, on pairs of rows. The prepared
 * rows and the factors are theirs, and so is each step in floats. */
#ifndef KERNELS_MATMUL_PAIR_SUMS_H
#define KERNELS_MATMUL_PAIR_SUMS_H

#include "kernels/matmul/block_sums.h"
#include "kernels/matmul/integer_sum.h"
#include "kernels/matmul/pair_tile.h"
#include "kernels/matmul/superblock_sums.h"

/* ---- Block sums ---- */

typedef struct paired_block {
    paired_codes codes;
    vu32 scale[MAX_PAIRS];
    union { /* for each half */
        paired_starts starts[2];
        vu32 sums[2][MAX_PAIRS]; /* where weights have a min */
    };
} paired_block;

INLINE void pair_block(pair_tile t, paired_block *to, const product *p, int64_t b)
{
    const int halves = halves_of(t.plain.layout);
    pair_codes(t, &to->codes, p->x, b * K_BLOCK);
    EACH_PAIR (i, t) {
        const char *first = p->x[2 * i], *second = p->x[2 * i + 1];
        const int64_t scale = p->scales_offset + 4 * b, sums = p->sums_offset + 4 * b * halves;
        to->scale[i] = for_rows(first + scale, second + scale);
        UNROLLED
        for (int half = 0; half < halves; half++) {
            const vu32 words = for_rows(first + sums + 4 * half, second + sums + 4 * half);
            if (formats[t.plain.layout].has_min)
                to->sums[half][i] = words;
            else
                set_starts(&to->starts[half], i, words);
        }
    }
}

INLINE void add_paired_block(pair_tile t, vf32 held[][MAX_VECTORS], const weight_format *info,
                             const char *header, const char *k_block, int part,
                             const paired_block *x, int half)
{
    const tk_layout layout = t.plain.layout;
    const bool has_min = formats[layout].has_min, origin = counts_from_origin(layout);
    vi32 sums[MAX_KERNEL_ROWS][MAX_VECTORS];
    EACH_ROW (r, t)
        EACH_PART (v, t)
            sums[r][v] =
                has_min ? (vi32)vu32_splat(origin ? ORIGIN_BITS : 0) : x->starts[half].of[r];
    add_octets(t, sums, k_block, part, &x->codes, half, halves_of(layout));

    EACH_PART (v, t) {
        const block_factors f = factors_of(t.plain, info, header, k_block, half, part + v);
        EACH_ROW (r, t) {
            const vf32 scale = (vf32)for_outputs((vu32)f.scale, r);
            const block_factors zipped = {scale, (vf32)for_outputs((vu32)f.min, r),
                                          scale * -ORIGIN};
            held[r][v] =
                vf32_fma(block_term(layout, sums[r][v], zipped, (vf32)x->sums[half][r / 2]),
                         (vf32)x->scale[r / 2], held[r][v]);
        }
    }
}

INLINE void multiply_paired_blocks(register_tile plain, const product *given)
{
    const pair_tile t = pair_tile_of(plain, RUN_VECTORS);
    const product p = *given;
    const weight_format info = formats[p.w->layout];
    const int64_t count = range_length(p.k_blocks), stride = unpacked_bytes(plain.layout);
    assume(count > 0);
    prefetcher next = pair_prefetcher(t, &p);
    paired_block x[LONGEST_CHUNK];
    for (int64_t b = 0; b < count; b++)
        pair_block(t, &x[b], &p, p.k_blocks.first + b);

    for (int part = 0; part < p.panel_count * PARTS; part += t.parts) {
        vf32 held[MAX_KERNEL_ROWS][MAX_VECTORS];
        EACH_ROW (r, t)
            EACH_PART (v, t)
                held[r][v] = (vf32)load_zipped(p.sums, r, part + v);
        const char *panel = given->panels[part / PARTS],
                   *unpacked = p.unpacked + part / PARTS * stride;
        k_block_cursor at = p.at;
        for (int64_t b = 0; b < count; b++) {
            prefetch_pair_step(t, &next);
            UNROLLED
            for (int half = 0; half < halves_of(plain.layout); half++)
                add_paired_block(t, held, &info, panel + at.header,
                                 plain.unpacked ? unpacked : panel + at.k_block, part % PARTS,
                                 &x[b], half);
            unpacked += STRIP_PANELS * stride;
            if (!plain.unpacked)
                next_k_block(&at, plain.layout, p.w);
        }
        EACH_ROW (r, t)
            EACH_PART (v, t)
                vu8_store(p.sums, sum_index(r, 0, part + v),
                          (vu8)unzipped((vu32)held[r & ~1][v], (vu32)held[r | 1][v], r));
    }
}

/* ---- Superblock sums ---- */

/* The matrix instruction also multiplies mins by the sums of runs, eight runs at a time. A sum has
 * 13 bits, and goes as two digits. */
enum { LOW_DIGIT_BITS = 7 };

typedef struct paired_superblock {
    paired_codes codes[SUPERBLOCK_K_BLOCKS];
    paired_starts starts[MOST_RUNS]; /* with folded scales, only one */
    vi8 digits[MOST_RUNS / 8][2][MAX_PAIRS];
} paired_superblock;

/* The low bytes of two rows' sums, in the order in which octet_of_mins has the runs. */
INLINE vi8 octet_of_sums(vi16 first, vi16 second)
{
    static const uint8_t order[16] = {0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
    return (vi8)vu8_shuffle((vu8)vi8_pack(first, second), vu8_load_groups(order));
}

INLINE vi8 octet_of_mins(register_tile t, const char *superblock, int octet, int part, int side)
{
    vu32 quads[2];
    UNROLLED
    for (int i = 0; i < 2; i++)
        quads[i] = (vu32)(((vu16)run_mins(t, superblock, 4 * octet + 2 * i, part) & 255) |
                          (vu16)run_mins(t, superblock, 4 * octet + 2 * i + 1, part) << 8);
    return (vi8)vu32_zip(quads[0], quads[1], side);
}

INLINE void pair_superblock(pair_tile t, paired_superblock *to, const superblock_at *s)
{
    const weight_format *f = &formats[t.plain.layout];
    const int runs = runs_of(t.plain.layout), low = (1 << LOW_DIGIT_BITS) - 1;
    for (int b = 0; b < SUPERBLOCK_K_BLOCKS; b++)
        pair_codes(t, &to->codes[b], s->x, s->k + b * K_BLOCK);
    for (int i = 0; i < t.rows / 2; i++) {
        const superblock_sums *first = sums_of(s, 2 * i), *second = sums_of(s, 2 * i + 1);
        if (folds_scales(t.plain))
            set_starts(&to->starts[0], i, for_rows(&first->folded_start, &second->folded_start));
        else if (f->zero)
            for (int run = 0; run < runs; run++)
                set_starts(&to->starts[run], i,
                           for_rows(&first->starts[run], &second->starts[run]));
        for (int o = 0; f->has_min && o < runs / 8; o++) {
            const vi16 a = (vi16)vu8_load(first->sums, o), b = (vi16)vu8_load(second->sums, o);
            to->digits[o][0][i] = octet_of_sums(a & (int16_t)low, b & (int16_t)low);
            to->digits[o][1][i] = octet_of_sums(a >> LOW_DIGIT_BITS, b >> LOW_DIGIT_BITS);
        }
    }
}

INLINE void add_paired_run(pair_tile t, vi32 totals[][MAX_VECTORS], const char *k_block, int part,
                           const paired_superblock *x, int b, int half)
{
    const int halves = halves_of(t.plain.layout);
    vi32 dots[MAX_KERNEL_ROWS][MAX_VECTORS];
    EACH_ROW (r, t)
        EACH_PART (v, t)
            dots[r][v] =
                formats[t.plain.layout].zero ? x->starts[b * halves + half].of[r] : (vi32){0};
    add_octets(t, dots, k_block, part, &x->codes[b], half, halves);
    EACH_PART (v, t) {
        const vu32 scale = (vu32)run_scale(t.plain, k_block, half, part + v);
        EACH_ROW (r, t)
            totals[r][v] += dots[r][v] * (vi32)for_outputs(scale, r);
    }
}

/* The sum over runs of min * the sum of the row's codes, for zipped vector r. */
INLINE vi32 paired_offsets(pair_tile t, const char *superblock, int part,
                           const paired_superblock *x, int r)
{
    vi32 offsets = {0};
    UNROLLED
    for (int digit = 1; digit >= 0; digit--) {
        offsets = (vi32)((vu32)offsets << LOW_DIGIT_BITS);
        UNROLLED
        for (int o = 0; o < runs_of(t.plain.layout) / 8; o++)
            offsets = vi32_signed_mmla(offsets, octet_of_mins(t.plain, superblock, o, part, r % 2),
                                       x->digits[o][digit][r / 2]);
    }
    return offsets;
}

/* The one step in floats, for a part of the strip. */
INLINE void add_paired_totals(pair_tile t, float *sums, vi32 totals[][MAX_VECTORS], int v,
                              const superblock_at *s, int part, const paired_superblock *x)
{
    const vu32 d = (vu32)superblock_float(t.plain, s->w[0], 0, part % PARTS);
    vf32 terms[MAX_KERNEL_ROWS];
    EACH_ROW (r, t) {
        terms[r] = to_float(totals[r][v]) * (vf32)for_outputs(d, r);
        if (formats[t.plain.layout].has_min)
            terms[r] = vf32_fma(
                to_float(paired_offsets(t, s->w[0], part % PARTS, x, r)),
                (vf32)for_outputs((vu32)superblock_float(t.plain, s->w[0], 1, part % PARTS), r),
                terms[r]);
    }
    EACH_ROW (r, t) {
        const int64_t i = sum_index(r, 0, part);
        vu8_store(sums, i,
                  (vu8)vf32_fma((vf32)unzipped((vu32)terms[r & ~1], (vu32)terms[r | 1], r),
                                vf32_splat(sums_of(s, r)->scale), widen(TK_F32, sums, i)));
    }
}

INLINE void add_paired_superblock(pair_tile t, float *sums, const superblock_at *s, int part,
                                  const paired_superblock *x, prefetcher *next)
{
    vi32 totals[MAX_KERNEL_ROWS][MAX_VECTORS];
    EACH_ROW (r, t)
        EACH_PART (v, t)
            totals[r][v] = folds_scales(t.plain) ? x->starts[0].of[r] : (vi32){0};
    const char *k_block = s->w[0] + first_k_block_at(t.plain);
    for (int b = 0; b < SUPERBLOCK_K_BLOCKS; b++, k_block += k_block_stride(t.plain)) {
        prefetch_pair_step(t, next);
        if (folds_scales(t.plain)) {
            add_octets(t, totals, k_block, part % PARTS, &x->codes[b], 0, 1);
            continue;
        }
        UNROLLED
        for (int half = 0; half < halves_of(t.plain.layout); half++)
            add_paired_run(t, totals, k_block, part % PARTS, x, b, half);
    }
    EACH_PART (v, t)
        add_paired_totals(t, sums, totals, v, s, part + v, x);
}

INLINE void multiply_paired_superblocks(register_tile plain, const product *given)
{
    const pair_tile t = pair_tile_of(plain, folds_scales(plain) ? TOTAL_VECTORS : RUN_VECTORS);
    const product p = *given;
    const int64_t bytes = superblock_bytes(plain);
    prefetcher next = pair_prefetcher(t, &p);
    int64_t at = plain.unpacked ? 0 : p.at.header;
    for (int64_t b = p.k_blocks.first; b < p.k_blocks.end; b += SUPERBLOCK_K_BLOCKS) {
        superblock_at s = superblock_of_rows(&p, p.x, b);
        paired_superblock x;
        pair_superblock(t, &x, &s);
        for (int part = 0; part < p.panel_count * PARTS; part += t.parts) {
            const int panel = part / PARTS;
            s.w[0] = at + (plain.unpacked ? p.unpacked + panel * bytes : given->panels[panel]);
            add_paired_superblock(t, p.sums, &s, part, &x, &next);
        }
        at += (plain.unpacked ? STRIP_PANELS : 1) * bytes;
    }
}

/* ---- The integer sum ---- */

INLINE void multiply_paired_integers(register_tile plain, const product *given)
{
    const pair_tile t = pair_tile_of(plain, TOTAL_VECTORS);
    const product p = *given;
    const int64_t count = range_length(p.k_blocks), stride = k_block_bytes_of(plain.layout);
    assume(count > 0);
    prefetcher next = pair_prefetcher(t, &p);
    paired_codes x[LONGEST_CHUNK];
    for (int64_t b = 0; b < count; b++)
        pair_codes(t, &x[b], p.x, (p.k_blocks.first + b) * K_BLOCK);

    for (int part = 0; part < p.panel_count * PARTS; part += t.parts) {
        vi32 sums[MAX_KERNEL_ROWS][MAX_VECTORS];
        EACH_ROW (r, t)
            EACH_PART (v, t)
                sums[r][v] = (vi32)load_zipped(p.sums, r, part + v);
        const char *chunk = plain.unpacked ? p.unpacked + part / PARTS * count * stride
                                           : given->panels[part / PARTS] + p.at.k_block;
        for (int64_t b = 0; b < count; b++) {
            prefetch_pair_step(t, &next);
            add_octets(t, sums, chunk + b * stride, part % PARTS, &x[b], 0, 1);
        }
        EACH_ROW (r, t)
            EACH_PART (v, t)
                vu8_store(p.sums, sum_index(r, 0, part + v),
                          (vu8)unzipped((vu32)sums[r & ~1][v], (vu32)sums[r | 1][v], r));
    }
}

#endif
