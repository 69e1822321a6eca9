/* Products of K-quants and rows that have a scale for each 256 values. Within such a superblock the
 * weights' scales and mins are small integers, one for each *run* of 16 or 32 values, so two exact
 * integers stand for all of it. With k rising,
 *
 *     t = float(the sum over runs of scale * the run's dot product) * d
 *     t = fma(float(the sum over runs of min * the sum of the row's codes), -dmin, t)
 *     sum = fma(t, the row's scale, sum)
 *
 * where the second line is for weights with a min. Whatever the bytes hold, neither integer passes
 * 128 * 63 * 128 * 256, which is under 2^28. */
#ifndef KERNELS_MATMUL_SUPERBLOCK_SUMS_H
#define KERNELS_MATMUL_SUPERBLOCK_SUMS_H

#include <stdlib.h>

#include "kernels/matmul/register_tile.h"
#include "kernels/vector/transpose.h"

enum { SUPERBLOCK_K_BLOCKS = K_SUPERBLOCK / K_BLOCK, MOST_RUNS = 2 * SUPERBLOCK_K_BLOCKS };

/* How a run's dot product meets its scale. */
typedef enum scaling {
    AS_PAIRS_WIDEN, /* in the multiplication that widens the 16-bit sums anyway */
    IN_16_BITS,     /* by one instruction where the dot product fits; x86 needs three otherwise */
    IN_32_BITS,
} scaling;

#if !defined(HAVE_DOT4)
static const scaling target_scaling = AS_PAIRS_WIDEN;
#elif defined(HAVE_DOT4_LANE) /* Arm, which has a multiply-add of 32 bits */
static const scaling target_scaling = IN_32_BITS;
#else
static const scaling target_scaling = IN_16_BITS;
#endif

INLINE int runs_of(tk_layout layout)
{
    return SUPERBLOCK_K_BLOCKS * halves_of(layout);
}

INLINE bool may_pass_16_bits(tk_layout layout)
{
    return largest_level_of(layout) * 128 * (K_SUPERBLOCK / runs_of(layout)) > INT16_MAX;
}

/* Where scale times level fits a byte, unpacking multiplies them, and the kernel has no runs. */
INLINE bool folds_scales(register_tile t)
{
    return target_scaling != AS_PAIRS_WIDEN && t.unpacked &&
           formats[t.layout].family == SMALL_K_QUANT_FAMILY;
}

INLINE int folded_flip(tk_layout layout)
{
    return formats[layout].product_zero ? INT8_FLIP : 0;
}

/* ---- A prepared row's sums ---- */

/* Weights with no zero need only the first of its two lines. */
typedef struct superblock_sums {
    int16_t sums[MOST_RUNS]; /* of each run's codes */
    float scale;
    int32_t folded_start;
    uint32_t wide; /* a bit for each run whose dot product may pass 16 bits, which is rare */
    _Alignas(CACHE_LINE) int32_t starts[MOST_RUNS]; /* of its dot product, or two of its pairs */
} superblock_sums;

/* For each 16 codes of a superblock, their sum and that of their magnitudes. */
INLINE void sum_sixteens(int32_t *sums, int32_t *magnitudes, const char *codes)
{
    for (int i = 0; i * LANES < MOST_RUNS; i++) {
        vu32 quads[4];
        vi32 sum = {0}, negated = {0};
        load_columns(quads, codes + i * LANES * 16, 16);
        UNROLLED
        for (int q = 0; q < 4; q++) {
            sum = vi32_add_quads(sum, (vi8)quads[q]);
            negated = vi32_add_quads(negated, (vi8)-vi8_abs((vi8)quads[q]));
        }
        vu8_store(sums, i, (vu8)sum);
        vu8_store(magnitudes, i, (vu8)-negated);
    }
}

/* For each 16 codes, what levels of `zero` would give as 16-bit sums of pairs. */
INLINE void start_pairs(int32_t *starts, int zero, const char *codes)
{
    for (int i = 0; i * LANES < MOST_RUNS; i++) {
        vu32 quads[4];
        vu16 pairs = {0};
        load_columns(quads, codes + i * LANES * 16, 16);
        UNROLLED
        for (int q = 0; q < 4; q++)
            pairs += (vu16)vi16_dot2(vu8_splat((uint8_t)zero), (vi8)quads[q]);
        vu8_store(starts, i, (vu8)pairs);
    }
}

INLINE void sum_superblocks(tk_layout layout, char *codes, int64_t k_blocks, const activations *x)
{
    const int zero = formats[layout].zero, largest = largest_level_of(layout);
    superblock_sums *to = (superblock_sums *)(codes + x->sums_offset);
    for (int64_t b = 0; b < k_blocks; b += SUPERBLOCK_K_BLOCKS, to++) {
        int32_t sums[MOST_RUNS], magnitudes[MOST_RUNS], total = 0;
        uint32_t wide = 0;
        sum_sixteens(sums, magnitudes, codes + b * K_BLOCK);
        int32_t starts[MOST_RUNS];
        if (zero && target_scaling == AS_PAIRS_WIDEN)
            start_pairs(starts, zero, codes + b * K_BLOCK);
        UNROLLED
        for (int run = 0; run < runs_of(layout); run++) {
            const bool half = formats[layout].has_halves;
            const int32_t sum = half ? sums[run] : sums[2 * run] + sums[2 * run + 1];
            const int32_t magnitude =
                half ? magnitudes[run] : magnitudes[2 * run] + magnitudes[2 * run + 1];

            /* Twice what the dot product comes to if each weight is the worst for its code. */
            const int32_t reach = largest * magnitude + abs((largest - 2 * zero) * sum);
            wide |= (uint32_t)(reach > 2 * INT16_MAX) << run;
            if (zero)
                to->starts[run] = target_scaling == AS_PAIRS_WIDEN ? starts[run] : -zero * sum;
            if (formats[layout].has_min)
                to->sums[run] = (int16_t)sum;
            total += sum;
        }
        to->folded_start = (folded_flip(layout) - formats[layout].product_zero) * total;
        to->wide = target_scaling == IN_16_BITS && may_pass_16_bits(layout) ? wide : 0;
        to->scale = ((const float *)(codes + x->scales_offset))[b];
    }
}

/* ---- A superblock's factors ---- */

/* An unpacked superblock of one panel is lines: for each k_block, its levels and then its scales;
 * the mins of each two runs; d; and -dmin. */
INLINE int64_t k_block_stride(register_tile t)
{
    if (!t.unpacked)
        return k_block_bytes_of(t.layout);
    return (QUADS + (folds_scales(t) ? 0 : halves_of(t.layout))) * QUAD_LINE;
}

INLINE int64_t mins_at(register_tile t, int pair)
{
    return SUPERBLOCK_K_BLOCKS * k_block_stride(t) + pair * QUAD_LINE;
}

INLINE int64_t floats_at(register_tile t, int which)
{
    return mins_at(t, formats[t.layout].has_min ? runs_of(t.layout) / 2 : 0) + which * QUAD_LINE;
}

INLINE int64_t first_k_block_at(register_tile t)
{
    return t.unpacked ? 0 : PANEL * formats[t.layout].header_bytes;
}

INLINE int64_t superblock_bytes(register_tile t)
{
    return t.unpacked ? floats_at(t, 1 + formats[t.layout].has_min)
                      : first_k_block_at(t) + SUPERBLOCK_K_BLOCKS * k_block_stride(t);
}

INLINE vi16 two_halves(vi32 low, vi32 high)
{
    return (vi16)vu16_join_halves((vu32)low, (vu32)high << 16);
}

/* The low half of each lane, in both. */
INLINE vi16 doubled(vi32 v)
{
    static const uint8_t order[16] = {0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13};
    return (vi16)vu8_shuffle((vu8)v, vu8_load_groups(order));
}

/* A run's scale, in the form that target_scaling multiplies by. */
INLINE vi32 run_scale(register_tile t, const char *k_block, int half, int part)
{
    if (t.unpacked)
        return (vi32)vu8_load(k_block + (QUADS + half) * QUAD_LINE, part);
    const vi32 scale = sub_scale_of(t.layout, k_block, half, part);
    return target_scaling == AS_PAIRS_WIDEN ? (vi32)doubled(scale)
           : target_scaling == IN_16_BITS   ? scale & 0xFFFF
                                            : scale;
}

/* Those of a k_block of q2_K, which are the top four bits of their bytes. Each byte goes to the top
 * of its half of a lane, and 0x80 clears the others. */
INLINE vi16 both_sub_mins_of(const char *k_block, int part)
{
    const vu32 output = (vu32)lane_numbers() + (uint32_t)(part * LANES);
    const vu8 first = vu8_shuffle(vu8_load_groups(k_block), (vu8)(output << 8 | 0x80800080)),
              second =
                  vu8_shuffle(vu8_load_groups(k_block + PANEL), (vu8)(output << 24 | 0x808080));
    return (vi16)((vu16)(first | second) >> 12);
}

INLINE vi16 run_mins(register_tile t, const char *superblock, int pair, int part)
{
    if (t.unpacked)
        return (vi16)vu8_load(superblock + mins_at(t, pair), part);
    const char *k_block =
        superblock + first_k_block_at(t) + 2 * pair / halves_of(t.layout) * k_block_stride(t);
    if (formats[t.layout].has_halves)
        return both_sub_mins_of(k_block, part);
    return two_halves(sub_min_of(t.layout, k_block, 0, part),
                      sub_min_of(t.layout, k_block + k_block_stride(t), 0, part));
}

/* d, or -dmin. */
INLINE vf32 superblock_float(register_tile t, const char *superblock, int which, int part)
{
    if (t.unpacked)
        return widen(TK_F32, superblock + floats_at(t, which), part);
    const vf32 value = widen(TK_F16, superblock + which * 2 * PANEL, part);
    return which ? -value : value;
}

/* Each result fits its byte, so what one byte borrows from its neighbour it also gives back. */
INLINE void fold_k_block(tk_layout layout, char *to, const char *k_block, int part)
{
    vu8 folded[QUADS];
    UNROLLED
    for (int half = 0; half < halves_of(layout); half++) {
        const vi32 scales = sub_scale_of(layout, k_block, half, part);
        const vu16 scale = (vu16)doubled(scales);
        const vu16 start = (uint16_t)(0x0101 * formats[layout].product_zero) -
                           (uint16_t)(0x0101 * formats[layout].zero) * scale;
        const int quads = QUADS / halves_of(layout);
        UNROLLED
        for (int quad = half * quads; quad < (half + 1) * quads; quad++)
            folded[quad] = (vu8)((vu16)levels_of(layout, k_block, quad, part) * scale + start) ^
                           (uint8_t)folded_flip(layout);
    }
    store_quads(to, part, folded);
}

INLINE void unpack_superblock(register_tile t, char *to, const char *superblock, int part)
{
    const register_tile packed = {.layout = t.layout};
    for (int b = 0; b < SUPERBLOCK_K_BLOCKS; b++) {
        const char *k_block = superblock + first_k_block_at(packed) + b * k_block_stride(packed);
        char *lines = to + b * k_block_stride(t);
        if (folds_scales(t)) {
            fold_k_block(t.layout, lines, k_block, part);
            continue;
        }
        unpack_digits(t.layout, lines, k_block, part);
        UNROLLED
        for (int half = 0; half < halves_of(t.layout); half++)
            vu8_store(lines + (QUADS + half) * QUAD_LINE, part,
                      (vu8)run_scale(packed, k_block, half, part));
    }
    const int pairs = formats[t.layout].has_min ? runs_of(t.layout) / 2 : 0;
    UNROLLED
    for (int pair = 0; pair < pairs; pair++)
        vu8_store(to + mins_at(t, pair), part, (vu8)run_mins(packed, superblock, pair, part));
    UNROLLED
    for (int which = 0; which <= formats[t.layout].has_min; which++)
        vu8_store(to + floats_at(t, which), part,
                  (vu8)superblock_float(packed, superblock, which, part));
}

INLINE void unpack_superblocks(register_tile t, const product *given)
{
    const product p = *given;
    int64_t at = p.at.header;
    char *to = p.unpacked;
    for (int64_t b = p.k_blocks.first; b < p.k_blocks.end; b += SUPERBLOCK_K_BLOCKS) {
        for (int panel = 0; panel < round_up(p.panel_count, t.panels); panel++)
            for (int part = 0; part < PARTS; part++)
                unpack_superblock(t, to + panel * superblock_bytes(t), given->panels[panel] + at,
                                  part);
        at += p.w->group_bytes;
        to += STRIP_PANELS * superblock_bytes(t);
    }
}

/* ---- The micro-kernel ---- */

/* One superblock of a tile's panels and rows. */
typedef struct superblock_at {
    const char *w[STRIP_PANELS];
    const char *const *x;
    int64_t k, sums; /* in bytes, from each row's codes */
} superblock_at;

/* The one that starts with k_block b, as yet without its panels. */
INLINE superblock_at superblock_of_rows(const product *p, const char *const x[], int64_t b)
{
    const int64_t share = sizeof(superblock_sums) / SUPERBLOCK_K_BLOCKS;
    return (superblock_at){.x = x, .k = b * K_BLOCK, .sums = p->sums_offset + b * share};
}

INLINE const superblock_sums *sums_of(const superblock_at *s, int r)
{
    return (const superblock_sums *)(s->x[r] + s->sums);
}

INLINE vu32 start_of(register_tile t, const superblock_at *s, int r, int64_t run)
{
    return vu32_splat(formats[t.layout].zero ? (uint32_t)sums_of(s, r)->starts[run] : 0);
}

/* Adds k_block b of the superblock, or one half of it, times its scale. */
INLINE void add_run(register_tile t, vi32 totals[][MAX_VECTORS], const superblock_at *s,
                    const char *const k_block[], int64_t b, int half, bool wide)
{
    const int quads = QUADS / halves_of(t.layout);
    const int64_t k = s->k + b * K_BLOCK;
#ifdef HAVE_DOT4
    vi32 dots[MAX_KERNEL_ROWS][MAX_VECTORS];
    EACH_ROW (r, t)
        EACH_VECTOR (v, t)
            dots[r][v] = (vi32)start_of(t, s, r, b * halves_of(t.layout) + half);
    add_quads(t, dots, k_block, s->x, k, half * quads, quads);
    if (target_scaling == IN_16_BITS && __builtin_expect(!wide, 1)) {
        EACH_VECTOR (v, t) {
            vi32 scale = run_scale(t, k_block[v / PARTS], half, v % PARTS);
            PIN(scale);
            EACH_ROW (r, t)
                totals[r][v] = vi32_add_dot2(totals[r][v], (vi16)dots[r][v], (vi16)scale);
        }
        return;
    }
    EACH_VECTOR (v, t) {
        const vi32 scale = run_scale(t, k_block[v / PARTS], half, v % PARTS);
        EACH_ROW (r, t) {
            totals[r][v] +=
                dots[r][v] *
                (target_scaling == IN_16_BITS ? (vi32)((vu32)scale << 16) >> 16 : scale);
            if (target_scaling == IN_32_BITS && t.unpacked)
                PIN(totals[r][v]); /* or the dot products wait in registers for the next run's */
        }
    }
#else
    (void)wide;
    /* Counting down from what the weights' zero adds leaves (zero - level) * code for eight codes.
     * That is at least -32 * 128 * 8, so all 16 values of k are one run. Its negative might not
     * fit. */
    const bool down = formats[t.layout].zero;
    const int length = down ? quads : (int)min64(quads, exact_quads(t.layout));
    UNROLLED
    for (int first = half * quads; first < (half + 1) * quads; first += length) {
        vi16 pairs[MAX_KERNEL_ROWS][MAX_VECTORS];
        EACH_ROW (r, t)
            EACH_VECTOR (v, t)
                pairs[r][v] = (vi16)start_of(t, s, r, b * halves_of(t.layout) + half);
        multiply_pairs(t, pairs, k_block, s->x, k, (range){first, first + length}, down);
        EACH_VECTOR (v, t) {
            const vi16 scale = (vi16)run_scale(t, k_block[v / PARTS], half, v % PARTS);
            EACH_ROW (r, t)
                totals[r][v] +=
                    down ? -vi32_dot2(pairs[r][v], scale) : vi32_dot2(pairs[r][v], scale);
        }
        FORGET_LOADS();
    }
#endif
}

INLINE void add_runs(register_tile t, vi32 totals[][MAX_VECTORS], const superblock_at *s,
                     prefetcher *next)
{
    uint32_t wide = 0;
    EACH_ROW (r, t) {
        wide |= may_pass_16_bits(t.layout) ? sums_of(s, r)->wide : 0;
        EACH_VECTOR (v, t)
            totals[r][v] =
                (vi32)vu32_splat(folds_scales(t) ? (uint32_t)sums_of(s, r)->folded_start : 0);
    }
    int64_t at = first_k_block_at(t);
    for (int64_t b = 0; b < SUPERBLOCK_K_BLOCKS; b++, wide >>= halves_of(t.layout)) {
        PIN_OFFSET(at);
        PIN_OFFSET(b);
        const char *k_block[STRIP_PANELS];
        UNROLLED
        for (int i = 0; i < t.panels; i++)
            k_block[i] = s->w[i] + at;
        at += k_block_stride(t);
        prefetch_step(t, next,
                      k_block_bytes_of(t.layout) +
                          first_k_block_at((register_tile){.layout = t.layout}) /
                              SUPERBLOCK_K_BLOCKS);
        if (folds_scales(t)) {
            add_quads(t, totals, k_block, s->x, s->k + b * K_BLOCK, 0, QUADS);
            EACH_ROW (r, t)
                EACH_VECTOR (v, t)
                    PIN(totals[r][v]);
            continue;
        }
        add_run(t, totals, s, k_block, b, 0, wide & 1);
        if (formats[t.layout].has_halves)
            add_run(t, totals, s, k_block, b, 1, wide & 2);
    }
}

/* The one step in floats. */
INLINE void add_totals(register_tile t, float *sums, vi32 totals[][MAX_VECTORS],
                       const superblock_at *s, int panel)
{
    const int pairs = formats[t.layout].has_min ? runs_of(t.layout) / 2 : 0;
    EACH_VECTOR (v, t) {
        const char *w = s->w[v / PARTS];
        vi32 mins[MAX_KERNEL_ROWS] = {0};
        UNROLLED
        for (int pair = 0; pair < pairs; pair++) {
            const vi16 weights = run_mins(t, w, pair, v % PARTS);
            EACH_ROW (r, t) {
                const vi16 two = (vi16)splat_word((const char *)&sums_of(s, r)->sums[2 * pair]);
                mins[r] = pair ? vi32_add_dot2(mins[r], weights, two) : vi32_dot2(weights, two);
            }
        }
        const vf32 d = superblock_float(t, w, 0, v % PARTS);
        EACH_ROW (r, t) {
            vf32 term = to_float(totals[r][v]) * d;
            if (formats[t.layout].has_min)
                term = vf32_fma(to_float(mins[r]), superblock_float(t, w, 1, v % PARTS), term);
            const int64_t i = sum_index(r, panel, v);
            vu8_store(
                sums, i,
                (vu8)vf32_fma(term, vf32_splat(sums_of(s, r)->scale), widen(TK_F32, sums, i)));
        }
    }
}

/* The same superblock of the next call's rows, which are too far apart for the hardware to find. */
INLINE void prefetch_rows(register_tile t, const char *const x[], const superblock_at *s)
{
    const bool starts = formats[t.layout].zero && !folds_scales(t);
    EACH_ROW (r, t) {
        prefetch_line(TO_L1, x[r], s->sums);
        if (starts)
            prefetch_line(TO_L1, x[r], s->sums + CACHE_LINE);
        UNROLLED
        for (int at = 0; at < K_SUPERBLOCK; at += CACHE_LINE)
            prefetch_line(TO_L1, x[r], s->k + at);
    }
}

INLINE void multiply_superblocks(register_tile t, const product *given)
{
    const product p = *given;
    assume(p.k_blocks.first < p.k_blocks.end);
    prefetcher next = prefetcher_of(t, given, 1);
    const char *x[MAX_KERNEL_ROWS];
    EACH_ROW (r, t)
        x[r] = p.x[r];
    for (int panel = 0; panel < panels_in(t, &p); panel += t.panels) {
        int64_t at = t.unpacked ? panel * superblock_bytes(t) : p.at.header;
        for (int64_t b = p.k_blocks.first; b < p.k_blocks.end; b += SUPERBLOCK_K_BLOCKS) {
            superblock_at s = superblock_of_rows(&p, x, b);
            UNROLLED
            for (int i = 0; i < t.panels; i++)
                s.w[i] = at + (t.unpacked ? p.unpacked + i * superblock_bytes(t)
                                          : given->panels[panel + i]);
            vi32 totals[MAX_KERNEL_ROWS][MAX_VECTORS];
            if (t.unpacked)
                prefetch_rows(t, p.x + t.rows, &s);
            add_runs(t, totals, &s, &next);
            add_totals(t, p.sums, totals, &s, panel);
            at += (t.unpacked ? STRIP_PANELS : 1) * superblock_bytes(t);
        }
    }
}

_Static_assert(sizeof(superblock_sums) % SUPERBLOCK_K_BLOCKS == 0, "each k_block has its share");

#endif
