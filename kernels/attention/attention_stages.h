/* attention's stages. Both of its products are one: rows of words, each broadcast, times a packed
 * strip of STRIP_WORDS columns. A word is an f32, or beside an int8 cache a pair of int16. */
#ifndef KERNELS_ATTENTION_ATTENTION_STAGES_H
#define KERNELS_ATTENTION_ATTENTION_STAGES_H

#include "kernels/attention/lookahead.h"
#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/attention.h"

enum {
    BANDS = CHUNK / BAND,
    ROW_ROOM = TILE_ROWS_OF_Q + 16, /* a vector may start at any row of a tile */
    QUERY_BATCH = 16,
};

/* BAND positions of transposed keys. */
typedef struct band {
    const char *start;
    int64_t stride; /* from one channel to the next */
} band;

/* A chunk of one kv head's keys or values. Positions that are not wanted repeat one that is. */
typedef struct cache_rows {
    const char *start;
    const int64_t *offsets; /* of each position's channels from `start`, and of 2 * BAND more */
    const band *bands;      /* in place of those two if the keys are transposed; or else NULL */
    range wanted;
    int64_t channels; /* a multiple of 16 */
    char *room;       /* to transpose 2 * BAND positions in */
} cache_rows;

/* What some rows make of one chunk. */
typedef struct chunk_rows {
    /* The positions that each sees. Both rise within a head, and are equal if it sees none. */
    _Alignas(CACHE_LINE) int32_t first[ROW_ROOM], end[ROW_ROOM];
    float max[ROW_ROOM], sum[ROW_ROOM], unit[ROW_ROOM]; /* as in a `partial` */

    /* What the sums so far, and the chunk's, are multiplied by when they are folded together. */
    float kept[ROW_ROOM], added[ROW_ROOM];
    int count;
} chunk_rows;

typedef struct product {
    uint32_t *out;
    const uint32_t *words;     /* of the rows: queries, or weights with a pitch of CHUNK */
    int64_t out_pitch, pitch;  /* in words */
    const chunk_rows *rows;    /* for what they see, which is the same in every head */
    int count;                 /* of one head's rows */
    const float *kept, *added; /* to fold a product with values into the sums so far; or NULL */
} product;

typedef struct weighing {
    uint32_t *scores; /* CHUNK products for each row, which become its weights */
    bool integer_scores;
    const float *factors,
        *offsets; /* for each row: score = (product - offset) * factor; or no offsets */
    const float
        *token_scales[2]; /* CHUNK for each head; NULL if there are neither these nor offsets */
    const uint8_t *head_of_row;
    float softcap;
} weighing;

/* What turns some rows' sums into their outputs. The last three may be NULL. */
typedef struct finishing {
    const float *max, *sum, *sinks;    /* for each row */
    const float *scales, *zero_points; /* for each channel */
} finishing;

/* Some rows of q or of the output. */
typedef struct float_rows {
    char *starts[TILE_ROWS_OF_Q];
    int count;
    tk_dtype dtype;
    int64_t channels;
    int64_t ahead; /* from a row to a later query's, which the hardware would not guess */
} float_rows;

/* The stages for one kind of word. */
typedef struct word_stages {
    int per_word;    /* 2 or 1 */
    int direct_rows; /* the most that are multiplied with no packing */

    /* With a strip that starts at this position of the keys, or at this channel of the values. */
    void (*multiply[2])(const product *p, const uint32_t *strip, int64_t at, int64_t channels,
                        lookahead *ahead);

    /* Makes scores into weights, and gives each row its max, sum and unit. */
    void (*weigh)(const weighing *w, chunk_rows *rows);

    /* Folds the weighted values of each row that sees the chunk into its sums. */
    void (*fold)(float *sums, int64_t pitch, const uint32_t *words, int64_t words_pitch,
                 const chunk_rows *rows);

    /* In place. A row that saw nothing keeps its zeros. */
    void (*finish)(float *sums, int64_t pitch, int count, const finishing *f);
} word_stages;

/* The stages for one dtype of cache, by OF_KEYS and OF_VALUES. */
typedef struct cache_stages {
    const word_stages *words;

    /* Keys have their channels along the depth of a strip, and values their positions. */
    void (*pack[2])(uint32_t *strip, const cache_rows *from, int64_t at, lookahead *ahead);

    /* Packing and multiplying in one, for a few rows. Keys of int8 must not be
     * transposed. */
    void (*multiply_direct[2])(const product *p, const cache_rows *from, lookahead *ahead);
} cache_stages;

typedef struct attention_stages {
    const float_row_stages *floats;
    const cache_stages *caches[DTYPE_END];

    /* Between rows of f32 and rows of q or the output, whose channels are contiguous, and a
     * multiple of 16. */
    void (*read_rows)(float *to, int64_t pitch, const float_rows *from);
    void (*write_rows)(const float_rows *to, const float *from, int64_t pitch);

    void (*scale)(float *values, const float *scales, int64_t count);
    void (*invert)(float *values, int64_t count);

    /* Writes up to QUERY_BATCH queries as pairs of int16, and a vector of their units. If it
     * `keeps`, it leaves those integers in `values` too. */
    void (*round_queries)(uint32_t *words, float *units, float *values, int64_t pitch, int count,
                          bool keeps);

    /* Takes the chunk into each row's largest score and sum so far, and sets `kept` and `added`. */
    void (*merge)(float *max, float *sum, chunk_rows *rows);
} attention_stages;

static inline const cache_stages *cache_stages_of(const call *c, int of)
{
    const attention_tiling *t = tiling_of(c);
    return ((const attention_stages *)stages_of(c))
        ->caches[t->tensors[TK_ATTENTION_KEYS + of].dtype];
}

#endif
