/* Register tiles for a matrix instruction, which multiplies two outputs by two rows over an *octet*
 * of eight values of k. Their sums are exact integers, so the bytes are those of any other tile.
 *
 * Where a plain tile has one vector for each of the rows r and s, these have the same lanes zipped:
 *
 *     r0 r1 r2 r3        r0 s0 r1 s1
 *     s0 s1 s2 s3        r2 s2 r3 s3
 *
 * An octet is the quads q and q + 2, since those lie in the same bits of two lines of 4-bit codes.
 * A kernel first interleaves its rows of x to match, once for all the outputs of the strip. */
#ifndef KERNELS_MATMUL_PAIR_TILE_H
#define KERNELS_MATMUL_PAIR_TILE_H

#include "kernels/matmul/register_tile.h"

enum { OCTETS = QUADS / 2, MAX_PAIRS = MAX_KERNEL_ROWS / 2 };

/* A kernel's rows of x are on its stack, so a chunk has at most so many k_blocks. */
enum { LONGEST_CHUNK = 24 };

/* Sums that are added to others after each run share the registers with those. */
enum { RUN_VECTORS = 8, TOTAL_VECTORS = 16 };

typedef struct pair_tile {
    register_tile plain;
    int rows, parts;
} pair_tile;

INLINE pair_tile pair_tile_of(register_tile t, int vectors)
{
    t.panels = 1;
    return (pair_tile){t, t.rows, vectors / t.rows};
}

#define EACH_PART(v, t) \
    UNROLLED            \
    for (int v = 0; v < (t).parts; v++)
#define EACH_PAIR(i, t) \
    UNROLLED            \
    for (int i = 0; i < (t).rows / 2; i++)

/* ---- Zipped vectors ---- */

/* Number r of the zipped vectors, from a value for each of a part's outputs. */
INLINE vu32 for_outputs(vu32 values, int r)
{
    return vu32_zip(values, values, r % 2);
}

/* Any of a pair's zipped vectors, from a word for each of its rows. */
INLINE vu32 for_rows(const void *first, const void *second)
{
    return vu32_zip(splat_word(first), splat_word(second), 0);
}

/* Number r of the zipped vectors of a strip's sums. */
INLINE vu32 load_zipped(const float *sums, int r, int part)
{
    return vu32_zip((vu32)vu8_load(sums, sum_index(r & ~1, 0, part)),
                    (vu32)vu8_load(sums, sum_index(r | 1, 0, part)), r % 2);
}

/* Row r, from its pair's zipped vectors. */
INLINE vu32 unzipped(vu32 low, vu32 high, int r)
{
    return r % 2 ? vu32_odds(low, high) : vu32_evens(low, high);
}

/* ---- Pairs of rows ---- */

/* One k_block of a tile's rows. */
typedef struct paired_codes {
    vi8 octets[OCTETS][MAX_PAIRS];
} paired_codes;

/* `k` is its place in the rows. */
INLINE void pair_codes(pair_tile t, paired_codes *to, const char *const x[], int64_t k)
{
    EACH_PAIR (i, t) {
        const char *first = x[2 * i] + k, *second = x[2 * i + 1] + k;
        UNROLLED
        for (int half = 0; half < 2; half++) {
            const vu32 a = (vu32)vu8_load(first, half), b = (vu32)vu8_load(second, half);
            to->octets[2 * half][i] = (vi8)vu32_evens(a, b);
            to->octets[2 * half + 1][i] = (vi8)vu32_odds(a, b);
        }
    }
}

/* What a run's sums start from. Each zipped vector has a copy of its own, since loading it takes
 * no turn in the vector pipes, as moving it would. */
typedef struct paired_starts {
    vi32 of[MAX_KERNEL_ROWS];
} paired_starts;

INLINE void set_starts(paired_starts *to, int pair, vu32 starts)
{
    to->of[2 * pair] = to->of[2 * pair + 1] = (vi32)starts;
}

/* ---- Products ---- */

/* An octet of a part's first two outputs, or of its last two. */
INLINE vu8 octet_of(register_tile t, const char *k_block, int octet, int part, int side)
{
    const int quad = octet / 2 * 4 + octet % 2;
    if (t.unpacked)
        return vu8_load(k_block + (quad + 2 * side) * QUAD_LINE, part);
    if (formats[t.layout].bits != 4)
        return (vu8)vu32_zip((vu32)levels_of(t.layout, k_block, quad, part),
                             (vu32)levels_of(t.layout, k_block, quad + 2, part), side);
    const vu8 lines = (vu8)vu32_zip((vu32)code_line(t.layout, k_block, quad / 2, part),
                                    (vu32)code_line(t.layout, k_block, quad / 2 + 1, part), side);
    return levels_from(t.layout, move_field(lines, octet % 2 * 4, 0, 4));
}

/* Adds the products of a k_block, or of one half of it, from vector `part` of a panel on. */
INLINE void add_octets(pair_tile t, vi32 sums[][MAX_VECTORS], const char *k_block, int part,
                       const paired_codes *x, int half, int halves)
{
    UNROLLED
    for (int o = half * OCTETS / halves; o < (half + 1) * OCTETS / halves; o++) {
        vi8 codes[MAX_PAIRS]; /* together, so that one instruction loads two */
        EACH_PAIR (i, t)
            codes[i] = x->octets[o][i];
        EACH_PART (v, t) {
            const vu8 w[2] = {octet_of(t.plain, k_block, o, part + v, 0),
                              octet_of(t.plain, k_block, o, part + v, 1)};
            EACH_ROW (r, t) {
                sums[r][v] = vi32_mmla(sums[r][v], w[r % 2], codes[r / 2]);
                if (t.rows * t.parts == TOTAL_VECTORS)
                    PIN(sums[r][v]); /* or GCC moves them from register to register */
            }
        }
        if (t.plain.unpacked || o % 2)
            FORGET_LOADS();
    }
}

/* A tile is narrower than a panel, and each of its steps prefetches that much less. */
INLINE prefetcher pair_prefetcher(pair_tile t, const product *p)
{
    return (prefetcher){p->prefetch_at, p->w->panel_bytes,
                        ceil_div(p->prefetch_bytes * t.parts, PARTS)};
}

INLINE void prefetch_pair_step(pair_tile t, prefetcher *p)
{
    const weight_format *f = &formats[t.plain.layout];
    const int64_t header = f->group_k_blocks ? PANEL * f->header_bytes / f->group_k_blocks : 0;
    prefetch_step(t.plain, p, (header + k_block_bytes_of(t.plain.layout)) * t.parts / PARTS);
}

#endif
