/* Feeds rows to a stage that quantises or dequantises them: holds their factors as f32, joins or
 * gathers narrow rows, and stages strided ones. */
#ifndef KERNELS_SHARED_SCALED_ROWS_FEEDER_H
#define KERNELS_SHARED_SCALED_ROWS_FEEDER_H

#include "kernels/kernel.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/vector/factors.h"
#include "tiling/shared/scaled_rows.h"

/* Rows of `count` contiguous elements. */
typedef struct scaled_run {
    const char *src;
    char *dst;
    int64_t rows, src_stride, dst_stride;
    int64_t count;
    const float *scales;
    const float *zero_points; /* or NULL */
    int64_t wrap;             /* a mask for column numbers in both; see `factors` */
    int64_t factor_stride;    /* from one row's to the next, in elements */
    uintptr_t prefetch_at;    /* the address of later source rows, to prefetch as these are read */
    int64_t prefetch_stride;
    bool streaming;
} scaled_run;

/* The most rows in a batch, where each row has its own scale: that is repeated for a whole step. */
enum { HELD_ROWS = HELD_CHANNELS / WIDEST_STEP };

/* The stages that do not depend on the key. */
typedef struct scaled_rows_tools {
    void (*widen)(float *to, const void *from, tk_dtype dtype, int64_t count); /* not f32 */

    /* Holds each row's value `times` over, up to a step. It may write a vector too many. */
    void (*spread)(float *held, const char *from, int64_t stride, tk_dtype dtype, int64_t rows,
                   int64_t times);

    /* Holds the rows' multipliers, and gives their scales in whole vectors. Returns a bit for each
     * non-finite row. */
    uint32_t (*scale)(float *held, float *scales, const int32_t *absmax, int64_t rows,
                      const scale_rule *rule);

    /* Writes int8, in whole vectors. */
    void (*spread_int4)(char *to, const char *from, int64_t count);

    transposer *transpose;
} scaled_rows_tools;

typedef struct scaled_rows_stages {
    void (*convert)(const scaled_run *run);
    const scaled_rows_tools *tools;

    /* For quantising: the bits of each row's largest magnitude, in whole vectors. */
    void (*measure)(int32_t *absmax, const char *src, int64_t stride, int64_t rows, int64_t count);
} scaled_rows_stages;

/* Where each tensor has channel 0 of a row, by AT_SRC and the rest. */
typedef struct pointers {
    char *at[LOOP_TENSORS];
} pointers;

static inline pointers moved(pointers p, const int64_t stride[LOOP_TENSORS], int64_t turns)
{
    for (int t = 0; t < LOOP_TENSORS; t++)
        p.at[t] += turns * stride[t];
    return p;
}

enum { FEEDER_TILE_BYTES = 4096, GATHERED_ELEMENTS = 512, GATHERED_ROWS = 128 };

/* Which factors are at hand: `count` of them, `copies` times over. */
typedef struct held_factors {
    const char *scales, *zero_points; /* the first of each */
    int64_t scale_stride, zero_point_stride;
    int64_t count, copies;
} held_factors;

/* One block's state. It is large, so it takes no initialiser. */
typedef struct feeder {
    _Alignas(CACHE_LINE) float held_scales[HELD_CHANNELS], held_zero_points[HELD_CHANNELS];
    _Alignas(CACHE_LINE) char src[FEEDER_TILE_BYTES], dst[FEEDER_TILE_BYTES];

    const scaled_rows_tiling *tiling;
    const scaled_rows_stages *stages;

    held_factors held;
    scaled_run run; /* has the pointers to them */

    /* If rows are not fed in the order of their memory, the driver says here where later ones lie.
     * Otherwise it is 0, and the source is prefetched `ahead` bytes on. */
    uintptr_t prefetch_at;
    int64_t ahead;

    /* Gathered rows wait in `src` for there to be enough of them. */
    int64_t waiting;
    char *waiting_dst[GATHERED_ROWS];
} feeder;

void tk_feeder_start(feeder *f, const scaled_rows_tiling *tiling, const scaled_rows_stages *stages);

/* Converts these channels of some rows. Rows reach the destination in the order of the calls that
 * fed them, but perhaps not until tk_feeder_finish. */
void tk_feed(feeder *f, const pointers *first, const loop *rows, range channels);

/* The same for `count` rows of nested loops, from a cursor that it moves on. */
static inline void feed_loops(feeder *f, pointers start, const loops *n, cursor *at, int64_t count,
                              range channels)
{
    for (loop rows = loops_inner(n); count > 0; count -= rows.count) {
        const pointers first = moved(start, at->offset, 1);
        rows.count = min64(count, cursor_run(at, n));
        tk_feed(f, &first, &rows, channels);
        cursor_advance(at, n, rows.count);
    }
}

void tk_feeder_finish(feeder *f);

#endif
