/* quant_update_scatter's key and tiling struct.
 *
 * The updates are seen as [B, pre, axis, mid, channels]. A row is one [channels] piece of them, and
 * a slab one [axis, mid, channels] piece. Rows are numbered through all of the updates. Paged
 * updates have no axis, and each token is a slab. A call has one part for each cache. */
#ifndef TILING_OPS_QUANT_UPDATE_SCATTER_H
#define TILING_OPS_QUANT_UPDATE_SCATTER_H

#include "tiling/shared/scaled_rows.h"

enum {
    SCATTER_VAR,
    SCATTER_INDICES,
    SCATTER_UPDATES,
    SCATTER_SCALES,
    SCATTER_ZERO_POINTS,
    SCATTER_SCALE_CACHE,
    SCATTER_VALUE_VAR,
    SCATTER_VALUE_UPDATES,
    SCATTER_VALUE_SCALES,
    SCATTER_VALUE_ZERO_POINTS,
    SCATTER_VALUE_SCALE_CACHE,
};

enum {
    SCATTER_VAR_SHIFT = KEY_FIELDS_SHIFT,
    SCATTER_UPDATES_SHIFT = SCATTER_VAR_SHIFT + 6,
    SCATTER_ROUND_SHIFT = SCATTER_UPDATES_SHIFT + 6,
    SCATTER_MULTIPLY_SHIFT = SCATTER_ROUND_SHIFT + 2,
    SCATTER_SCALES_SHIFT = SCATTER_MULTIPLY_SHIFT + 1,
    SCATTER_ZERO_POINTS_SHIFT = SCATTER_SCALES_SHIFT + 6,
    SCATTER_FORM_SHIFT = SCATTER_ZERO_POINTS_SHIFT + 6,
    SCATTER_PAGED_SHIFT = SCATTER_FORM_SHIFT + 2,
    SCATTER_PARTS_SHIFT = SCATTER_PAGED_SHIFT + 1,
};

/* The fields that choose the stage. The factors' dtypes do not: they are widened before it. */
#define SCATTER_KEY(var, updates, round_mode, multiply)                              \
    (KEY_FIELD(SCATTER_VAR_SHIFT, var) | KEY_FIELD(SCATTER_UPDATES_SHIFT, updates) | \
     KEY_FIELD(SCATTER_ROUND_SHIFT, round_mode) | KEY_FIELD(SCATTER_MULTIPLY_SHIFT, multiply))

typedef struct scatter_part {
    int tensors[LOOP_TENSORS]; /* by AT_SRC and the rest */
    tk_dtype dtype;            /* of the cache */
    int64_t slabs;             /* B * pre */
    int64_t position_rows;     /* mid */
    loops rows;                /* of one update */
    scaled_rows_tiling scaled;

    /* The tensors' strides to the next update, to the next batch of var, and along its axis. */
    loop update, batch, position;

    int64_t tile_rows, tile_channels;
} scatter_part;

typedef struct scatter_tiling {
    int64_t updates;   /* B */
    int64_t positions; /* along the axis, in an update */
    int64_t part_count;
    scatter_part parts[2];

    /* Where an update goes. */
    int64_t axis, batches, axis_length;
    tk_dtype index_dtype;
    bool names_batch; /* indices is [B, 2] */
    bool paged;
    int64_t index_stride, pair_stride;
    int64_t run_length; /* of slots that one stride leads through: a page, or all pages of one */
    int64_t skip_slot;  /* negative if there is none */

    /* What the splits are weighed by. */
    int64_t budget_rows, budget_channels; /* that fit in a tile */
    double convert_ns, hold_ns;

    /* The split. */
    bool assigns_positions;
    bool assigns_heads; /* the rows of a paged token, of one cache and then of the other */
    bool spans_slabs;   /* a tile may */
    bool prefetches;    /* a tile's destinations in var, before it is written */
} scatter_tiling;

_Static_assert(sizeof(scatter_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

/* Those of one paged token, in both caches. */
static inline int64_t token_rows(const scatter_tiling *t)
{
    return t->parts[0].rows.count + (t->part_count == 2 ? t->parts[1].rows.count : 0);
}

#endif
