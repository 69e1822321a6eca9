/* What matmul's micro-kernels share: the register tile, and a k_block's exact dot product. */
#ifndef KERNELS_MATMUL_REGISTER_TILE_H
#define KERNELS_MATMUL_REGISTER_TILE_H

#include "kernels/matmul/matmul_stages.h"
#include "kernels/shared/packed_weights/decode.h"

/* What a micro-kernel is compiled for. Its sums are `rows` by `panels`, and it goes over a strip in
 * as many turns as that takes. */
typedef struct register_tile {
    tk_layout layout;
    int rows, panels;
    int least_calls; /* that share the prefetching of a chunk */
    bool unpacked, streams;
} register_tile;

enum { MAX_VECTORS = 4 }; /* across a tile */

#define EACH_ROW(r, t) \
    UNROLLED           \
    for (int r = 0; r < (t).rows; r++)
#define EACH_VECTOR(v, t) \
    UNROLLED              \
    for (int v = 0; v < (t).panels * PARTS; v++)

/* The place of a tile's vector among the sums, in vectors. */
INLINE int64_t sum_index(int r, int panel, int v)
{
    return (r * STRIP_PANELS + panel) * PARTS + v;
}

INLINE vu32 splat_word(const char *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return vu32_splat(word);
}

INLINE void assume(bool truth)
{
    if (!truth)
        __builtin_unreachable();
}

/* The panels that a kernel goes through. One that spans a strip has no loop over them. */
INLINE int panels_in(register_tile t, const product *p)
{
    return t.streams ? STREAMS_OF_ROW : t.panels == STRIP_PANELS ? STRIP_PANELS : p->panel_count;
}

/* Prefetching the next chunk. Memory is fastest with several streams under way, so each step of a
 * kernel takes the next panels in turn, whichever ones the kernel itself is at. */
typedef struct prefetcher {
    uintptr_t at;
    int64_t panel_bytes, share; /* of each panel, for a step of the whole strip */
    int panel;
} prefetcher;

/* Streams are the hardware's work, which more prefetching only disturbs. One line in each step
 * leads it into the next page. But narrow vectors go back and forth in a k_block of 5 bits, and
 * then nothing brings the next one into L1. */
enum { STREAM_LEAD_BYTES = 2048, NEAR_LEAD_BYTES = 6 * CACHE_LINE };

/* A k_block takes so many steps. */
INLINE prefetcher prefetcher_of(register_tile t, const product *p, int steps)
{
    if (t.streams)
        return (prefetcher){(uintptr_t)p->panels[0], p->panels[1] - p->panels[0]};
    return (prefetcher){p->prefetch_at, p->w->panel_bytes, ceil_div(p->prefetch_bytes, steps)};
}

/* A step of this tile reads `bytes` of each panel, a constant. */
INLINE void prefetch_step(register_tile t, prefetcher *p, int64_t bytes)
{
    if (t.streams) {
        UNROLLED
        for (int i = 0; i < t.panels; i++) {
            const void *stream = (const void *)(p->at + (uintptr_t)(i * p->panel_bytes));
            prefetch_line(TO_L2, stream, STREAM_LEAD_BYTES);
            if (PARTS > 1 && formats[t.layout].bits == 5)
                prefetch_span(TO_L1, stream, NEAR_LEAD_BYTES, bytes);
        }
        p->at += (uintptr_t)bytes;
        return;
    }
    if (p->share == 0)
        return;
    const int lines = (int)ceil_div(bytes, CACHE_LINE * t.least_calls);
    uintptr_t at = p->at + (uintptr_t)(p->panel * p->panel_bytes);
    UNROLLED
    for (int i = 0; i < t.panels; i++, at += (uintptr_t)p->panel_bytes) {
        PIN_OFFSET(at);
        prefetch(TO_L2, (const void *)at, 0, lines * CACHE_LINE);
    }
    p->panel = (p->panel + t.panels) % STRIP_PANELS;
    p->at += p->panel == 0 ? (uintptr_t)p->share : 0;
}

/* ---- Codes as the dot product takes them ---- */

/* Without a dot product of four bytes, pairs of products are added up in 16 bits. That is exact for
 * a run of so many quads: 2 * 15 * 128 * 8, 2 * 31 * 128 * 4 and 2 * 63 * 128 * 2 are under 2^15.
 * Codes of 8 bits go as two digits of 4. */
#ifdef HAVE_DOT4
enum { DIGITS_OF_8_BITS = 1 };
#else
enum { DIGITS_OF_8_BITS = 2 };
#endif

INLINE int digit_count(tk_layout layout)
{
    return largest_level_of(layout) > 63 ? DIGITS_OF_8_BITS : 1;
}

INLINE int exact_quads(tk_layout layout)
{
    const int largest = largest_level_of(layout);
    return largest <= 15 ? 8 : largest <= 31 ? 4 : 2;
}

INLINE bool adds_in_one_run(tk_layout layout)
{
    return DIGITS_OF_8_BITS == 1 || largest_level_of(layout) <= 15;
}

/* A dot product of signed bytes takes 8-bit codes with their top bit flipped. */
#ifdef DOT4_IS_SIGNED
enum { INT8_FLIP = 128 };
#else
enum { INT8_FLIP = 0 };
#endif

INLINE int flip_of(tk_layout layout)
{
    return largest_level_of(layout) > 127 ? INT8_FLIP : 0;
}

/* The digit that stands for a weight of 0. */
INLINE int zero_of(tk_layout layout)
{
    return formats[layout].zero - flip_of(layout);
}

INLINE vu8 digit_of(tk_layout layout, vu8 levels, int digit)
{
    return digit_count(layout) == 1 ? levels ^ (uint8_t)flip_of(layout)
                                    : move_bits(levels, 4 * digit, 0) & 15;
}

INLINE vu8 digits_of(tk_layout layout, const char *k_block, int digit, int quad, int part)
{
    if (!formats[layout].largest_level)
        return digit_of(layout, codes_of(layout, k_block, quad, part), digit);
    return vu8_shuffle(digit_of(layout, vu8_load_groups(formats[layout].levels), digit),
                       codes_of(layout, k_block, quad, part));
}

/* An unpacked k_block of one panel has a line for each quad of each digit. For a matrix instruction
 * those are zipped into octets, as pair_tile.h describes. */
INLINE void store_quads(char *to, int part, const vu8 quads[QUADS])
{
    UNROLLED
    for (int quad = 0; quad < QUADS; quad++)
#ifdef HAVE_MMLA
        vu8_store(to + quad * QUAD_LINE, part,
                  (vu8)vu32_zip((vu32)quads[quad & ~2], (vu32)quads[quad | 2], quad / 2 % 2));
#else
        vu8_store(to + quad * QUAD_LINE, part, quads[quad]);
#endif
}

INLINE void unpack_digits(tk_layout layout, char *to, const char *k_block, int part)
{
    UNROLLED
    for (int digit = 0; digit < digit_count(layout); digit++) {
        vu8 digits[QUADS]; /* all before any store, which would have each line loaded again */
        UNROLLED
        for (int quad = 0; quad < QUADS; quad++)
            digits[quad] = digits_of(layout, k_block, digit, quad, part);
        store_quads(to + digit * QUADS * QUAD_LINE, part, digits);
    }
}

INLINE vu8 weights_of(register_tile t, const char *const k_block[], int digit, int quad, int v)
{
    vu8 w = t.unpacked
                ? vu8_load(k_block[v / PARTS] + (digit * QUADS + quad) * QUAD_LINE, v % PARTS)
                : digits_of(t.layout, k_block[v / PARTS], digit, quad, v % PARTS);
    LOAD_ONCE(w); /* and not for every row */
    return w;
}

/* Takes one more quad into some 16-bit sums. The first starts them. But sums that count `down` come
 * with a start, and may wrap around on the way. */
INLINE vi16 next_pairs(vi16 pairs, vu8 w, vi8 codes, bool first, bool down)
{
    const vu16 more = (vu16)vi16_dot2(w, codes);
    pairs = (vi16)(down ? (vu16)pairs - more : first ? more : (vu16)pairs + more);
    PIN(pairs);
    return pairs;
}

/* The 16-bit sums of a run of quads. With one row, each vector is finished before the next, which
 * keeps its packed lines in registers. */
INLINE void multiply_pairs(register_tile t, vi16 pairs[][MAX_VECTORS], const char *const k_block[],
                           const char *const x[], int64_t k, range quads, bool down)
{
    const int vectors = t.panels * PARTS, width = t.rows == 1 ? 1 : vectors;
    vu8 w[MAX_VECTORS];
    UNROLLED
    for (int left = 0; left < vectors; left += width) {
        UNROLLED
        for (int quad = (int)quads.first; quad < quads.end; quad++) {
            UNROLLED
            for (int v = left; v < left + width; v++)
                w[v] = weights_of(t, k_block, 0, quad, v);
            EACH_ROW (r, t) {
                const vi8 codes = (vi8)splat_word(x[r] + k + QUAD * quad);
                UNROLLED
                for (int v = left; v < left + width; v++)
                    pairs[r][v] = next_pairs(pairs[r][v], w[v], codes, quad == quads.first, down);
            }
        }
    }
}

/* A whole k_block of 8-bit levels. A vector's two digits are decoded together, and take the
 * registers of two vectors. */
INLINE void add_both_digits(register_tile t, vi32 sums[][MAX_VECTORS], const char *const k_block[],
                            const char *const x[], int64_t k)
{
    EACH_VECTOR (v, t) {
        vi16 low[MAX_KERNEL_ROWS] = {0}, high[MAX_KERNEL_ROWS] = {0};
        UNROLLED
        for (int quad = 0; quad < QUADS; quad++) {
            const vu8 w[] = {weights_of(t, k_block, 0, quad, v),
                             weights_of(t, k_block, 1, quad, v)};
            EACH_ROW (r, t) {
                const vi8 codes = (vi8)splat_word(x[r] + k + QUAD * quad);
                low[r] = next_pairs(low[r], w[0], codes, quad == 0, false);
                high[r] = next_pairs(high[r], w[1], codes, quad == 0, false);
            }
        }
        EACH_ROW (r, t) {
            sums[r][v] += vi32_dot2(low[r], vi16_splat(1)) + vi32_dot2(high[r], vi16_splat(16));
            PIN(sums[r][v]);
        }
        FORGET_LOADS();
    }
}

/* Adds the products of some quads of a k_block to the sums. `k` is its place in the rows. */
INLINE void add_quads(register_tile t, vi32 sums[][MAX_VECTORS], const char *const k_block[],
                      const char *const x[], int64_t k, int first, int count)
{
#if defined(HAVE_DOT4_LANE)
    vi8 codes[MAX_KERNEL_ROWS] = {{0}};
    UNROLLED
    for (int quad = first; quad < first + count; quad++) {
        EACH_ROW (r, t)
            codes[r] = quad % LANES ? codes[r] : (vi8)vu8_load(x[r] + k, quad / LANES);
        EACH_VECTOR (v, t) {
            const vu8 w = weights_of(t, k_block, 0, quad, v);
            EACH_ROW (r, t)
                sums[r][v] = vi32_dot4_lane(sums[r][v], w, codes[r], quad % LANES);
        }
        if (t.unpacked || formats[t.layout].bits == 8 || quad % 2)
            FORGET_LOADS();
    }
#elif defined(HAVE_DOT4)
    vu8 w[MAX_VECTORS];
    UNROLLED
    for (int quad = first; quad < first + count; quad++) {
        EACH_VECTOR (v, t)
            w[v] = weights_of(t, k_block, 0, quad, v);
        EACH_ROW (r, t) {
            const vi8 codes = (vi8)splat_word(x[r] + k + QUAD * quad);
            EACH_VECTOR (v, t)
                sums[r][v] = vi32_dot4(sums[r][v], w[v], codes);
        }
        if (t.unpacked || formats[t.layout].bits == 8 || quad % 2)
            FORGET_LOADS();
    }
#else
    if (digit_count(t.layout) == 2) {
        add_both_digits(t, sums, k_block, x, k);
        return;
    }
    const int length = (int)min64(count, exact_quads(t.layout));
    UNROLLED
    for (int start = first; start < first + count; start += length) {
        vi16 pairs[MAX_KERNEL_ROWS][MAX_VECTORS] = {0};
        multiply_pairs(t, pairs, k_block, x, k, (range){start, start + length}, false);
        EACH_ROW (r, t)
            EACH_VECTOR (v, t)
                sums[r][v] += vi32_dot2(pairs[r][v], vi16_splat(1));
        FORGET_LOADS();
    }
#endif
}

#endif
