/* unique's driver: makes the keys, and then lets the data choose among three ways.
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
 * A dictionary that gives up leaves the call to a sort, and buckets that do to merging.
 * Every block works the choice out for itself, from the summaries, so all of them agree. */
#include "kernels/shared/strided_copy.h"
#include "kernels/unique/job.h"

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
        .inverse = t->with_inverse ? c->buffers[UNIQUE_INVERSE] : NULL,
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

static key_range make_keys(const job *j)
{
    const unique_tiling *t = j->tiling;
    const int64_t size = j->output_bytes,
                  stride = t->input.depth ? loops_inner(&t->input).stride[0] : size;
    key_range seen = {UINT64_MAX, 0};
    copy_tile tile;
    cursor at;
    cursor_seek(&at, &t->input, j->elements.first);
    for (int64_t i = j->elements.first, count; i < j->elements.end; i += count) {
        count = min64(j->elements.end - i, cursor_run(&at, &t->input));
        if (stride != size)
            count = min64(count, COPY_TILE_BYTES / size);
        const void *values =
            copy_in(&tile, j->call->buffers[UNIQUE_INPUT] + at.offset[0], stride, size, count);
        j->stages->make_keys(j->keys + i * t->key_bytes, values, count, t->descending, &seen);
        cursor_advance(&at, &t->input, count);
    }
    return seen;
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
    own->has_keys = !j->tiling->counts_in_place;
    for (int64_t i = j->elements.first; i < j->elements.end && !own->has_keys; i += PIECE) {
        j->stages->make_keys(NULL, j->call->buffers[UNIQUE_INPUT] + i * j->output_bytes,
                             min64(PIECE, j->elements.end - i), false, &own->seen);
        own->has_keys = !fits_table(j, own->seen);
    }
    if (own->has_keys)
        own->seen = make_keys(j);
}

/* The way that a phase goes. Only sorting keeps equal keys apart, as distinct NaNs need. */
static int way_of(const job *j, int phase)
{
    const unique_tiling *t = j->tiling;
    if (t->total_length == 0 || has_distinct_nans(j))
        return UNIQUE_SORT;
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
    const int way = way_of(&j, phase);
    if (phase == 1 && way != UNIQUE_TABLE && !summary_of(&j, block)->has_keys)
        make_keys(&j);
    (way == UNIQUE_TABLE  ? tk_unique_by_table
     : way == UNIQUE_HASH ? tk_unique_by_hash
                          : tk_unique_by_sort)(&j, phase);
}

static int split_taken(const call *c)
{
    const job j = job_of(c, 0, true);
    return way_of(&j, UNIQUE_PHASES - 1);
}

const driver tk_unique_driver = {.run = run, .split_taken = split_taken};
