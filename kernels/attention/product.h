/* The products of a tile's rows with a packed strip. */
#ifndef KERNELS_ATTENTION_PRODUCT_H
#define KERNELS_ATTENTION_PRODUCT_H

#include "kernels/attention/pack.h"

enum { PANEL_ROWS = 6 }; /* their sums take three quarters of the registers */

/* Keeps a cast of a finished sum out of the loop that made it. */
INLINE vi32 settled(vi32 sums)
{
    PIN(sums);
    return sums;
}

INLINE void add_product(vi32 *sums, vu8 a, vu8 b)
{
    *sums = vi32_add_dot2(*sums, (vi16)a, (vi16)b);
#ifndef HAVE_ADD_DOT2 /* or the additions would be regrouped, and spill */
    PIN(*sums);
#endif
}

INLINE vf32 word_value(bool integers, vu8 words)
{
    return integers ? __builtin_convertvector((vi32)words, vf32) : (vf32)words;
}

/* A vector of a chunk's weighted values, into the sums so far. */
INLINE void fold_vector(float *sums, int64_t index, vf32 values, vf32 added, vf32 kept)
{
    vu8_store(sums, index, (vu8)vf32_fma(values, added, widen(TK_F32, sums, index) * kept));
}

/* Some vectors of a row's product with values: into the sums so far, or else as they are. */
INLINE void put_values(bool integers, int vectors, const product *p, int row, int64_t column,
                       const vu8 *words)
{
    uint32_t *out = p->out + row * p->out_pitch + column;
    if (!p->kept) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            vu8_store(out, v, words[v]);
    } else if (p->rows->first[row] < p->rows->end[row]) {
        const vf32 added = vf32_splat(p->added[row]), kept = vf32_splat(p->kept[row]);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            fold_vector((float *)out, v, word_value(integers, words[v]), added, kept);
    }
}

/* Each kind is kept in its own type. GCC copies a sum in every turn of a loop that casts it. */
typedef struct running_sum {
    vi32 integers;
    vf32 floats;
} running_sum;

/* Constants. */
typedef struct tile_shape {
    bool integers;
    int rows, vectors;
} tile_shape;

typedef struct register_tile {
    const uint32_t *words, *panel;
    int64_t pitch;
    running_sum sums[PANEL_ROWS][PANEL_VECTORS];
} register_tile;

INLINE vu8 sum_of(tile_shape s, const register_tile *t, int row, int v)
{
    if (s.integers)
        return (vu8)settled(t->sums[row][v].integers);
    vf32 sum = t->sums[row][v].floats;
    PIN(sum);
    return (vu8)sum;
}

/* One word of the depth. With `first` and `end`, only for the rows that see it. */
INLINE void multiply_word(tile_shape s, register_tile *t, int64_t k, const int32_t *first,
                          const int32_t *end)
{
    vu32 b[PANEL_VECTORS];
    UNROLLED
    for (int v = 0; v < s.vectors; v++) {
        b[v] = (vu32)vu8_load(t->panel + k * PANEL_WORDS, v);
        if (s.rows > 1)
            PIN(b[v]);
    }
    UNROLLED
    for (int row = 0; row < s.rows; row++) {
        if (first && (k < first[row] || k >= end[row]))
            continue;
        const uint32_t *a = &t->words[row * t->pitch + k];
        UNROLLED
        for (int v = 0; v < s.vectors; v++) {
            running_sum *sum = &t->sums[row][v];
            if (s.integers)
                add_product(&sum->integers, (vu8)vu32_splat(*a), (vu8)b[v]);
            else
                sum->floats = vf32_fma(splat_float(a), (vf32)b[v], sum->floats);
        }
    }
}

INLINE void multiply_words(tile_shape s, register_tile *t, range depth, lookahead *ahead)
{
    for (int64_t k = depth.first, pause = k; k < depth.end; k++) {
        if (k == pause && look_ahead(ahead))
            pause += 2 * LOOK_BYTES / PANEL_WORDS;
        multiply_word(s, t, k, NULL, NULL);
    }
}

/* An integer weight of 0 hides any value. A float one does not hide a NaN, so there a row takes
 * only the positions that it sees. */
INLINE void multiply_seen(tile_shape s, register_tile *t, const int32_t *first, const int32_t *end,
                          lookahead *ahead)
{
    const range any = {first[0], end[s.rows - 1]};
    if (s.integers) {
        multiply_words(s, t, (range){any.first / 2, ceil_div(any.end, 2)}, ahead);
        return;
    }
    const range all = {first[s.rows - 1], max64(first[s.rows - 1], end[0])};
    for (int64_t k = any.first; k < all.first; k++)
        multiply_word(s, t, k, first, end);
    multiply_words(s, t, all, ahead);
    for (int64_t k = all.end; k < any.end; k++)
        multiply_word(s, t, k, first, end);
}

/* The panel's first column is `column` of the output. Only keys need the depth. */
INLINE void multiply_tile(bool integers, int of, int rows, int vectors, const product *p, int row,
                          const uint32_t *panel, int64_t column, int64_t depth, lookahead *ahead)
{
    const chunk_rows *r = p->rows;
    const int64_t pitch = of == OF_KEYS ? p->pitch : CHUNK;
    const tile_shape s = {integers, rows, vectors};
    register_tile t;
    t.words = p->words + row * pitch;
    t.panel = panel;
    t.pitch = pitch;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            t.sums[i][v] = (running_sum){{0}};
    }
    if (of == OF_KEYS)
        multiply_words(s, &t, (range){0, depth}, ahead);
    else
        multiply_seen(s, &t, r->first + row, r->end + row, ahead);

    const product own = *p; /* which no store can change */
    UNROLLED
    for (int i = 0; i < rows; i++) {
        vu8 sums[PANEL_VECTORS];
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            sums[v] = sum_of(s, &t, i, v);
            if (of == OF_KEYS)
                vu8_store(own.out + (row + i) * CHUNK + column, v, sums[v]);
        }
        if (of == OF_VALUES)
            put_values(integers, vectors, &own, row + i, column, sums);
    }
}

/* The columns of a panel that are before `end`, in multiples of 16. */
INLINE void multiply_rows(bool integers, int of, int rows, const product *p, int row,
                          const uint32_t *panel, int64_t column, int64_t end, int64_t depth,
                          lookahead *ahead)
{
    const int32_t first_seen = p->rows->first[row], end_seen = p->rows->end[row + rows - 1];
    if (first_seen == end_seen || (of == OF_KEYS && first_seen >= column + PANEL_WORDS))
        return;
    int64_t left = min64(PANEL_WORDS, ((of == OF_KEYS ? end_seen : end) - column + 15) & -16);
    UNROLLED
    for (int vectors = PANEL_VECTORS; vectors >= LEAST_VECTORS; vectors /= 2) {
        if (left < vectors * LANES)
            continue;
        multiply_tile(integers, of, rows, vectors, p, row, panel, column, depth, ahead);
        panel += vectors * LANES;
        column += vectors * LANES;
        left -= vectors * LANES;
    }
}

/* A panel stays in L1 while all the rows go by. */
INLINE void multiply_strip(bool integers, int of, const product *p, const uint32_t *strip,
                           int64_t at, int64_t channels, lookahead *ahead)
{
    const int count = p->count;
    const int64_t depth = (of == OF_KEYS ? channels : CHUNK) / (integers ? 2 : 1);
    const int64_t end = min64(at + STRIP_WORDS, of == OF_KEYS ? p->rows->end[count - 1]
                                                : integers    ? round_up(channels, STEP)
                                                              : channels);
    for (int64_t column = at; column < end; column += PANEL_WORDS) {
        const uint32_t *panel = strip + column_at(column - at, depth);
        for (int row = 0, left; (left = count - row) > 0;) {
#define TAKE(rows) \
    (multiply_rows(integers, of, rows, p, row, panel, column, end, depth, ahead), row += (rows))
            if (left >= PANEL_ROWS && left != 8) /* four and four keep more sums in flight */
                TAKE(PANEL_ROWS);
            else if (left >= 4)
                TAKE(4);
            else if (left >= 2)
                TAKE(2);
            else
                TAKE(1);
#undef TAKE
        }
    }
}

#endif
