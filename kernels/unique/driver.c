/* unique's driver: makes the keys, and then lets the data choose among these ways.
 *
 *     phase  table             hash               sort, by buckets      sort, by merging
 *       0    make the keys, and find the least and the most
 *       1    count             fill a dictionary
 *       2    add up            merge them         count for each        sort slices
 *       3    tally             invert             distribute the keys   start merging
 *       4    write the values                     sort each bucket      finish; find the heads
 *       5    invert                               write the values      tally, for first_seen
 *       6                                         invert                write everything
 *
 * first_seen order takes one phase more, and first_indices another after that.
 * Keys that are in order already are written in phase 1, and count as sorted.
 * A dictionary that gives up leaves the call to a sort, and buckets that do to merging.
 * Every block works the choice out for itself, from the summaries, so all of them agree. */
#include "kernels/shared/strided_copy.h"
#include "kernels/unique/ordered.h"

static job job_of(const call *c, int block, bool has_keys)
{
    const unique_tiling *t = tiling_of(c);
    job j = {
        .call = c,
        .tiling = t,
        .stages = stages_of(c),
        .block = block,
        .blocks = c->plan->blocks,
        .seen = {UINT64_MAX, 0},
        .keys = c->workspace + t->keys_offset,
        .wide = t->key_bytes == 8,
        .code = key_code_of(t->dtype),
        .output = c->buffers[UNIQUE_OUTPUT],
        .counts = t->with_counts ? c->buffers[UNIQUE_COUNTS] : NULL,
        .inverse = t->inverse_offset ? c->workspace + t->inverse_offset
                   : t->with_inverse ? c->buffers[UNIQUE_INVERSE]
                                     : NULL,
        .output_bytes = dtype_bytes(t->dtype),
        .output_stride = t->output_stride,
        .counts_stride = t->counts_stride,
        .inverse_stride = loops_inner(&t->inverse).stride[0],
        .wide_counts = t->counts_dtype == TK_INT64,
        .wide_inverse = t->inverse_dtype == TK_INT64,
        .tangled_inverse = t->inverse.depth > 1,
    };
    j.flip = t->descending ? j.code.ones : 0;
    j.elements = elements_of(&j, block);
    for (int other = 0; has_keys && other < j.blocks; other++) {
        const key_range seen = summary_of(&j, other)->seen;
        j.seen.least = seen.least < j.seen.least ? seen.least : j.seen.least;
        j.seen.most = seen.most > j.seen.most ? seen.most : j.seen.most;
    }
    return j;
}

/* Copies elements from as many short or strided runs as that takes. */
static void gather(const job *j, char *to, cursor *at, int64_t left)
{
    const loops *input = &j->tiling->input;
    const int64_t size = j->output_bytes, stride = loops_inner(input).stride[0];
    for (int64_t count; left > 0; left -= count, to += count * size) {
        count = min64(left, cursor_run(at, input));
        tk_copy_strided(to, size, j->call->buffers[UNIQUE_INPUT] + at->offset[0], stride, size,
                        count);
        cursor_advance(at, input, count);
    }
}

static key_range make_keys(const job *j, range elements)
{
    const unique_tiling *t = j->tiling;
    const loop inner = loops_inner(&t->input);
    const bool direct =
        inner.stride[0] == j->output_bytes && (inner.count >= 64 || t->input.depth == 1);
    key_range seen = {UINT64_MAX, 0};
    copy_tile tile;
    cursor at;
    cursor_seek(&at, &t->input, elements.first);
    for (int64_t i = elements.first, count; i < elements.end; i += count) {
        const char *values = direct ? j->call->buffers[UNIQUE_INPUT] + at.offset[0] : tile.bytes;
        count = min64(elements.end - i,
                      direct ? cursor_run(&at, &t->input) : COPY_TILE_BYTES / j->output_bytes);
        if (direct)
            cursor_advance(&at, &t->input, count);
        else
            gather(j, tile.bytes, &at, count);
        j->stages->make_keys(j->keys + i * t->key_bytes, values, count, t->descending, &seen);
    }
    return seen;
}

static trend trend_of(const job *j, range elements)
{
    return j->stages->find_trend(j->keys + elements.first * j->tiling->key_bytes,
                                 range_length(elements));
}

static bool is_mixed(trend t)
{
    return t.rises > 0 && t.falls > 0;
}

/* Whether the block's first keys all go one way, and not all of them nowhere. */
static bool starts_in_order(const job *j)
{
    const range first = {j->elements.first, min64(j->elements.first + 256, j->elements.end)};
    make_keys(j, first);
    const trend t = trend_of(j, first);
    return (t.rises > 0) != (t.falls > 0);
}

static bool fits_table(const job *j, key_range seen)
{
    return seen.most - seen.least < (uint64_t)j->tiling->table_slots;
}

/* Only looks at the input, for as long as it could be counted where it is. */
static void start(const job *j)
{
    enum { PIECE = 8192 };
    summary *own = summary_of(j, j->block);
    own->seen = j->seen;
    own->has_keys = !j->tiling->counts_in_place || starts_in_order(j);
    for (int64_t i = j->elements.first; i < j->elements.end && !own->has_keys; i += PIECE) {
        j->stages->make_keys(NULL, j->call->buffers[UNIQUE_INPUT] + i * j->output_bytes,
                             min64(PIECE, j->elements.end - i), false, &own->seen);
        own->has_keys = !fits_table(j, own->seen);
    }
    own->trend = (trend){1, 1};
    own->first_key = own->last_key = 0;
    if (!own->has_keys || range_length(j->elements) == 0)
        return;
    own->seen = make_keys(j, j->elements);
    own->trend = trend_of(j, j->elements);
    own->first_key = key_at(j->keys, j->wide, j->elements.first);
    own->last_key = key_at(j->keys, j->wide, j->elements.end - 1);
}

enum { IN_ORDER = -1 };

/* The way that a phase goes. Only sorting keeps equal keys apart, as distinct NaNs need. */
static int way_of(const job *j, int phase)
{
    const unique_tiling *t = j->tiling;
    if (t->total_length == 0 || has_distinct_nans(j))
        return UNIQUE_SORT;
    const int asked = j->call->plan->split;
    if ((asked == UNIQUE_AUTO || asked == UNIQUE_SORT) && j->seen.least != j->seen.most &&
        !is_mixed(tk_trend_before(j, j->blocks)))
        return IN_ORDER;
    if (fits_table(j, j->seen))
        return UNIQUE_TABLE;
    for (int other = 0; t->hash_entries > 0 && phase > 1 && other < j->blocks; other++)
        if (summary_of(j, other)->entries < 0)
            return UNIQUE_SORT;
    return t->hash_entries > 0 ? UNIQUE_HASH : UNIQUE_SORT;
}

static void run(const call *c, const task *k)
{
    const int phase = k->phase, block = k->block;
    const job j = job_of(c, block, phase > 0);
    if (phase == 0) {
        start(&j);
        return;
    }
    if (phase == UNIQUE_PHASES + !j.tiling->sorted) {
        tk_unique_find_firsts(&j);
        return;
    }
    const int way = way_of(&j, phase);
    if (phase == 1 && way != UNIQUE_TABLE && !summary_of(&j, block)->has_keys)
        make_keys(&j, j.elements);
    (way == IN_ORDER       ? tk_unique_in_order
     : way == UNIQUE_TABLE ? tk_unique_by_table
     : way == UNIQUE_HASH  ? tk_unique_by_hash
                           : tk_unique_by_sort)(&j, phase);
}

static int split_taken(const call *c)
{
    const job j = job_of(c, 0, true);
    const int way = way_of(&j, UNIQUE_PHASES - 1);
    return way == IN_ORDER ? UNIQUE_SORT : way;
}

const driver tk_unique_driver = {.run = run, .split_taken = split_taken};
