/* attention's stages. Both of its products are one: rows of words, each broadcast, times a packed
 * strip of STRIP_WORDS words a row. A word is an f32, or beside an int8 cache a pair of int16. */
#ifndef KERNELS_ATTENTION_ATTENTION_STAGES_H
#define KERNELS_ATTENTION_ATTENTION_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/attention.h"

enum { BANDS = CHUNK / BAND };

/* The next chunk's keys while this one's are multiplied, and then its values. Every stage that
 * takes long brings a few lines at a time to L2, so that memory is never idle. L1 has no room for
 * that much, so the direct products fetch into it one band ahead. */
typedef struct lookahead {
    uintptr_t at, end; /* within a band */
    uintptr_t pitch;   /* from one pair of lines to the next */
    uintptr_t starts[BANDS], length;
    int64_t bands; /* that have been started */
} lookahead;

/* BAND positions of one kv head. Either a position's channels are neighbours, or a channel's
 * positions. */
typedef struct band {
    const char *start;
    int64_t stride; /* along the other */
    bool transposed;
} band;

/* Consecutive bands of a chunk, which are laid out alike. */
typedef struct band_run {
    const char *starts[BANDS + 1]; /* by their numbers in the chunk; the first follows the last */
    range numbers;
    int64_t stride;
    bool transposed;
} band_run;

typedef struct product {
    uint32_t *out;
    const uint32_t *rows, *strip;
    int64_t out_pitch, row_pitch; /* in words */
    int count;                    /* of rows, up to ROW_GROUP */
    range depth;                  /* in words */
    int64_t width;
} product;

/* A group of rows against a chunk. */
typedef struct weighing {
    row_group *group;
    int count;
    range seen[ROW_GROUP], span; /* within the chunk; the span covers them all */
    uint32_t *scores;            /* CHUNK products for each row, which become its weights */
    const float *key_scales, *value_scales;
    float softcap;
    char *partials;
    int64_t partial_bytes;
} weighing;

typedef struct attention_stages {
    const float_row_stages *floats;
    int per_word; /* 2 or 1 */

    /* Multiplies `values` by `scales` unless that is NULL, and writes them as words. Leaves in
     * `values` what the words stand for, and returns their unit. */
    float (*prepare)(uint32_t *words, float *values, const float *scales, int64_t count);
    void (*invert)(float *values, int64_t count);

    /* Keys have their channels, a multiple of 16, along the depth of a strip. Values have their
     * positions, in a strip of CHUNK positions for each STRIP_WORDS channels. */
    void (*pack[2])(uint32_t *to, const band *from, int64_t channels, lookahead *ahead);

    void (*multiply)(const product *p, lookahead *ahead);

    /* Packing and multiplying in one, where the product's width is the bands' channels. Keys of
     * int8 must not be transposed. Values add to the output, unless the depth starts in these
     * bands. */
    void (*multiply_direct[2])(const product *p, const band_run *from, lookahead *ahead);

    /* Makes scores into weights, and starts each row's partial. */
    void (*weigh)(const weighing *w);

    /* Adds each row's partial to its softmax and its sums, unless it saw nothing of the chunk. */
    void (*fold)(const weighing *w, float *sums, int64_t pitch);

    /* A row's output, in place of its sums. The last two may be NULL. */
    void (*finish)(float *sums, int64_t pitch, float max, float sum, float sink,
                   const float *scales, const float *zero_points);
} attention_stages;

#endif
