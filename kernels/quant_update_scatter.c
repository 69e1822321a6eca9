/* quant_update_scatter's driver: one for all six splits. */
#include "tiling/quant_update_scatter.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/affine.h"

/* Where an update starts. */
typedef struct place {
    int64_t batch, offset;
} place;

static inline place place_of(const call *c, int64_t update)
{
    const scatter_tiling *t = tiling_of(c);
    const char *index = c->buffers[SCATTER_INDICES] + update * t->index_step;
    return (place){t->names_batch ? read_index(index, t->index_dtype) : update,
                   read_index(index + t->pair_step, t->index_dtype)};
}

/* ---- Checking the indices ---- */

static tk_status refuse_place(const scatter_tiling *t, int64_t update, place p, tk_error *error)
{
    const char *second = t->names_batch ? ", 1" : "";
    if (p.batch < 0 || p.batch >= t->batches)
        return FAIL(error, TK_ERROR_INDEX,
                    "indices[%" PRId64 ", 0] is %" PRId64 ", but var has %" PRId64 " batches",
                    update, p.batch, t->batches);
    if (p.offset < 0)
        return FAIL(error, TK_ERROR_INDEX,
                    "indices[%" PRId64 "%s] is %" PRId64 ", but no offset may be negative", update,
                    second, p.offset);
    return FAIL(error, TK_ERROR_INDEX,
                "indices[%" PRId64 "%s] is %" PRId64 ", but %" PRId64
                " update%s from there pass%s the end of axis %" PRId64 " (length %" PRId64 ")",
                update, second, p.offset, t->positions, t->positions == 1 ? "" : "s",
                t->positions == 1 ? "es" : "", t->axis, t->axis_length);
}

/* With the batches laid end to end, updates are intervals of one length. Each is filed in a hash
 * table under its start divided by that length, so that one which meets it is in the same bucket or
 * a neighbour. Indices that crowd the table count as colliding, which is safe and keeps this
 * linear. */
typedef struct intervals {
    int64_t *starts; /* -1 in an empty slot */
    uint64_t slots;
    int64_t length, probes_left;
} intervals;

/* The empty slot that ends a bucket's chain, or NULL if an interval on the way meets this one. */
static inline int64_t *search(intervals *table, int64_t bucket, int64_t start)
{
    uint64_t slot = hash_to_slot((uint64_t)bucket, table->slots);
    for (; table->starts[slot] >= 0; slot = slot + 1 < table->slots ? slot + 1 : 0)
        if (llabs(table->starts[slot] - start) < table->length || --table->probes_left < 0)
            return NULL;
    return &table->starts[slot];
}

static bool updates_collide(const call *c)
{
    const scatter_tiling *t = tiling_of(c);
    intervals table = {(int64_t *)c->workspace, 2 * (uint64_t)t->updates, t->positions,
                       16 * t->updates + 64};
    memset(table.starts, 0xFF, table.slots * sizeof *table.starts);
    for (int64_t update = 0; update < t->updates; update++) {
        const place p = place_of(c, update);
        const int64_t start = p.batch * t->axis_length + p.offset;
        const int64_t bucket = table.length > 1 ? start / table.length : start;
        int64_t *slot = search(&table, bucket, start);
        if (!slot || (table.length > 1 &&
                      !(search(&table, bucket - 1, start) && search(&table, bucket + 1, start))))
            return true;
        *slot = start;
    }
    return false;
}

static tk_status check_indices(call *c, tk_error *error)
{
    const scatter_tiling *t = tiling_of(c);
    const uint64_t last_offset = (uint64_t)(t->axis_length - t->positions);
    for (int64_t update = 0; update < t->updates; update++) {
        const place p = place_of(c, update);
        if ((uint64_t)p.batch >= (uint64_t)t->batches || (uint64_t)p.offset > last_offset)
            return refuse_place(t, update, p, error);
    }
    c->in_order = t->names_batch && c->plan->blocks > 1 && updates_collide(c);
    return TK_OK;
}

/* ---- Writing ---- */

static char *target_of(const call *c, int64_t update)
{
    const scatter_tiling *t = tiling_of(c);
    const place p = place_of(c, update);
    return c->buffers[SCATTER_VAR] + p.batch * t->batch_step + p.offset * t->axis_step;
}

/* A position among the rows of all the updates. */
typedef struct position {
    int64_t update, left; /* the rows that remain of it */
    cursor at;
} position;

static inline void seek(position *p, const scatter_tiling *t, int64_t row)
{
    const int64_t within = row % t->rows.count;
    p->update = row / t->rows.count;
    p->left = t->rows.count - within;
    cursor_seek(&p->at, &t->rows, within);
}

/* No hardware prefetcher can guess where a run of rows starts in var; it takes over from there. */
static inline void prefetch_run(const scatter_tiling *t, const char *target, int64_t rows)
{
    enum { HEAD_BYTES = 256 };
    const int64_t bytes = min64(HEAD_BYTES, rows * t->affine.channels);
    for (int64_t line = 0; t->affine.target_step == 1 && line < bytes; line += CACHE_LINE)
        __builtin_prefetch(target + line, 1);
}

static void prefetch_rows(const call *c, range rows)
{
    const scatter_tiling *t = tiling_of(c);
    const bool adjacent = nest_inner(&t->rows).step[AT_TARGET] == t->affine.channels;
    position p;
    seek(&p, t, rows.first);
    for (int64_t left = range_length(rows); left > 0; p.update++, p.left = t->rows.count) {
        const char *target = target_of(c, p.update);
        for (int64_t run; left > 0 && p.left > 0; left -= run, p.left -= run) {
            run = adjacent ? min64(left, cursor_run(&p.at, &t->rows)) : 1;
            prefetch_run(t, target + p.at.offset[AT_TARGET], run);
            cursor_advance(&p.at, &t->rows, run);
        }
    }
}

static void write_rows(const call *c, feeder *f, range rows, range channels)
{
    const scatter_tiling *t = tiling_of(c);
    position p;
    seek(&p, t, rows.first);
    for (int64_t left = range_length(rows); left > 0;
         left -= p.left, p.left = t->rows.count, p.update++)
        feed_nest(f, target_of(c, p.update),
                  c->buffers[SCATTER_UPDATES] + p.update * t->update_step, &t->rows, &p.at,
                  min64(left, p.left), channels);
}

static void write_tiles(const call *c, feeder *f, range rows, range channels)
{
    const scatter_tiling *t = tiling_of(c);
    for (int64_t first = rows.first; first < rows.end; first += t->tile_rows) {
        const range tile = {first, min64(first + t->tile_rows, rows.end)};
        if (t->prefetches && !t->affine.streaming)
            prefetch_rows(c, tile);
        write_rows(c, f, tile, channels);
    }
}

static void run(const call *c, int phase, int block, int worker)
{
    (void)phase, (void)worker;
    const scatter_tiling *t = tiling_of(c);
    if (c->in_order && block > 0)
        return;
    const range share = c->in_order ? (range){0, c->plan->units} : block_share(c->plan, block);
    const range slabs = t->deals_positions ? (range){0, t->slabs} : share;
    const range positions = t->deals_positions ? share : (range){0, t->positions};
    const int64_t slab_rows = t->positions * t->position_rows;
    if (slab_rows == 0 || t->slabs == 0)
        return;

    feeder f;
    tk_feeder_start(&f, &t->affine, stages_of(c), c->buffers[SCATTER_SCALES],
                    c->buffers[SCATTER_ZERO_POINTS]);
    for (int64_t first = 0; first < t->affine.channels; first += t->tile_channels) {
        const range channels = {first, min64(first + t->tile_channels, t->affine.channels)};
        if (t->spans_slabs) {
            write_tiles(c, &f, (range){slabs.first * slab_rows, slabs.end * slab_rows}, channels);
            continue;
        }
        for (int64_t row = slabs.first * slab_rows; row < slabs.end * slab_rows; row += slab_rows)
            write_tiles(c, &f,
                        (range){row + positions.first * t->position_rows,
                                row + positions.end * t->position_rows},
                        channels);
    }
    tk_feeder_finish(&f);
}

const driver tk_quant_update_scatter_driver = {.check = check_indices, .run = run};
