/* Feeds rows to a stage that quantises or dequantises them: holds their factors as f32, joins or
 * gathers narrow rows, and stages strided ones. */
#ifndef KERNELS_SHARED_SCALED_ROWS_FEEDER_H
#define KERNELS_SHARED_SCALED_ROWS_FEEDER_H

#include "kernels/kernel.h"
#include "kernels/shared/strided_copy.h"
#include "tiling/shared/scaled_rows.h"

/* Rows of `count` contiguous elements. */
typedef struct affine_run {
    const char *source;
    char *target;
    int64_t rows, source_step, target_step;
    int64_t count;
    const float *scales;
    const float *zero_points; /* or NULL */
    int64_t wrap;             /* of both; see `factors` */
    int64_t factor_step;      /* from one row's to the next, in elements */
    uintptr_t soon;           /* as much as is read is prefetched from here */
    int64_t soon_step;
    bool streaming;
} affine_run;

/* Rows that have factors of their own go this many at a time. Each holds a step's worth. */
enum { HELD_ROWS = HELD_CHANNELS / WIDEST_STEP };

/* A matrix of elements, with its steps in bytes. */
typedef struct grid {
    char *start;
    int64_t row_step, step;
} grid;

/* The stages that do not depend on the key. */
typedef struct affine_tools {
    void (*widen)(float *to, const void *from, tk_dtype dtype, int64_t count); /* bf16, int32 */

    /* Holds one value for each row. */
    void (*spread)(float *held, const char *from, int64_t step, tk_dtype dtype, int64_t rows);

    /* Holds the rows' multipliers, and gives their scales in whole vectors. Returns a bit for each
     * spoiled row. */
    uint32_t (*scale)(float *held, float *scales, const int32_t *tops, int64_t rows,
                      const scale_rule *rule);

    /* Copies bytes from rows to columns, or returns false if there are too few of either. */
    bool (*transpose)(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t rows,
                      int64_t columns);
} affine_tools;

typedef struct affine_stages {
    void (*convert)(const affine_run *run);
    const affine_tools *tools;

    /* For quantising: the bits of each row's largest magnitude, in whole vectors. */
    void (*measure)(int32_t *tops, const char *source, int64_t step, int64_t rows, int64_t count);
} affine_stages;

/* Where each tensor has channel 0 of a row, by AT_SOURCE and the rest. */
typedef struct pointers {
    char *at[NEST_TENSORS];
} pointers;

static inline pointers moved(pointers p, const int64_t step[NEST_TENSORS], int64_t turns)
{
    for (int t = 0; t < NEST_TENSORS; t++)
        p.at[t] += turns * step[t];
    return p;
}

enum { FEEDER_TILE_BYTES = 4096, GATHERED_ELEMENTS = 512, GATHERED_ROWS = 128 };

/* Which factors are at hand: `count` of them, `copies` times over. */
typedef struct held_factors {
    const char *scales, *zero_points; /* the first of each */
    int64_t scale_step, zero_point_step;
    int64_t count, copies;
} held_factors;

/* One block's state. It is large, so it takes no initialiser. */
typedef struct feeder {
    _Alignas(CACHE_LINE) float held_scales[HELD_CHANNELS], held_zero_points[HELD_CHANNELS];
    _Alignas(CACHE_LINE) char source[FEEDER_TILE_BYTES], target[FEEDER_TILE_BYTES];

    const affine_tiling *tiling;
    const affine_stages *stages;

    held_factors held;
    affine_run run; /* has the pointers to them */

    /* If rows are not fed in the order of their memory, the driver says here where later ones lie.
     * Otherwise it is 0, and the source is prefetched `ahead` bytes on. */
    uintptr_t soon;
    int64_t ahead;

    /* Gathered rows wait in `source` for there to be enough of them. */
    int64_t waiting;
    char *places[GATHERED_ROWS];
} feeder;

void tk_feeder_start(feeder *f, const affine_tiling *tiling, const affine_stages *stages);

/* Converts these channels of some rows. Rows reach the target in the order of the calls that fed
 * them, but perhaps not until tk_feeder_finish. */
void tk_feed(feeder *f, const pointers *first, const loop *rows, range channels);

/* The same for `count` rows of a nest, from a cursor that it moves on. */
static inline void feed_nest(feeder *f, pointers start, const nest *n, cursor *at, int64_t count,
                             range channels)
{
    for (loop rows = nest_inner(n); count > 0; count -= rows.count) {
        const pointers first = moved(start, at->offset, 1);
        rows.count = min64(count, cursor_run(at, n));
        tk_feed(f, &first, &rows, channels);
        cursor_advance(at, n, rows.count);
    }
}

void tk_feeder_finish(feeder *f);

#endif
