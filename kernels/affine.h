/* Feeds rows to a stage that quantises or dequantises them: holds their factors as f32, joins
 * narrow rows, and gathers strided ones. */
#ifndef KERNELS_AFFINE_H
#define KERNELS_AFFINE_H

#include "kernels/kernel.h"
#include "kernels/staging.h"
#include "tiling/affine.h"

/* Rows of `count` contiguous elements, all under the same factors. */
typedef struct affine_run {
    const char *source;
    char *target;
    int64_t rows, source_step, target_step;
    int64_t count;
    const float *scales;
    const float *zero_points; /* or NULL */
    bool streaming;
} affine_run;

typedef struct affine_stages {
    void (*convert)(const affine_run *run);
    void (*widen)(float *to, const void *from, tk_dtype dtype, int64_t count); /* bf16, int32 */
} affine_stages;

enum { GATHERED_ELEMENTS = STAGING_BYTES / 4, GATHERED_ROWS = 128 };

/* One block's state. It is large, so it takes no initialiser. */
typedef struct feeder {
    const affine_tiling *tiling;
    const affine_stages *stages;
    const char *scales, *zero_points;

    /* The factors at hand: of these channels, this many times over. */
    range held;
    int64_t copies;
    affine_run run; /* has the pointers to them */
    _Alignas(CACHE_LINE) float held_scales[HELD_CHANNELS], held_zero_points[HELD_CHANNELS];

    /* Rows that wait in `source` for there to be enough of them. */
    int64_t waiting;
    char *places[GATHERED_ROWS];
    staging source, target;
} feeder;

void tk_feeder_start(feeder *f, const affine_tiling *tiling, const affine_stages *stages,
                     const char *scales, const char *zero_points);

/* Converts these channels of some rows. The pointers are to channel 0 of the first. Rows reach the
 * target in the order in which they were fed, but perhaps not until tk_feeder_finish. */
void tk_feed(feeder *f, char *target, const char *source, const loop *rows, range channels);

/* The same for `count` rows of a nest, from a cursor that it moves on. */
static inline void feed_nest(feeder *f, char *target, const char *source, const nest *n, cursor *at,
                             int64_t count, range channels)
{
    for (loop rows = nest_inner(n); count > 0; count -= rows.count) {
        rows.count = min64(count, cursor_run(at, n));
        tk_feed(f, target + at->offset[AT_TARGET], source + at->offset[AT_SOURCE], &rows, channels);
        cursor_advance(at, n, rows.count);
    }
}

void tk_feeder_finish(feeder *f);

#endif
