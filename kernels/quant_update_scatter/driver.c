/* quant_update_scatter's driver: one for all its splits. */
#include "kernels/quant_update_scatter/indices.h"
#include "kernels/quant_update_scatter/scatter_stages.h"
#include "kernels/vector/prefetch.h"

/* A block's work on one cache. It is large, so it takes no initialiser. */
typedef struct job {
    const call *call;
    const scatter_tiling *tiling;
    const scatter_part *part;
    pointers start;
    range channels;
    feeder feeder;
} job;

/* Factors for channels stay where they are. */
static inline pointers pointers_at(const job *j, int64_t update, destination p)
{
    const scatter_part *part = j->part;
    pointers at = j->start;
#pragma GCC unroll 4
    for (int t = 0; t < LOOP_TENSORS; t++)
        if (t < AT_SCALES || part->scaled.form != PER_CHANNEL)
            at.at[t] += update * part->update.stride[t] + p.batch * part->batch.stride[t] +
                        p.offset * part->position.stride[t];
    return at;
}

/* An update whose rows are one loop, as in a decode step, needs no cursor. */
static inline void write_update(job *j, const pointers *first, cursor *at, int64_t rows)
{
    const loops *n = &j->part->rows;
    static const loop one_row = {1};
    if (n->depth <= 1 && rows == n->count)
        tk_feed(&j->feeder, first, n->depth ? n->loop : &one_row, j->channels);
    else
        feed_loops(&j->feeder, *first, n, at, rows, j->channels);
}

/* No hardware prefetcher can guess where a run of rows starts in var; it takes over from there. */
static inline void prefetch_run(const scaled_rows_tiling *a, const char *dst, int64_t rows)
{
    enum { HEAD_BYTES = 256 };
    const int64_t bytes = min64(HEAD_BYTES, rows * (a->channels >> a->dst_shift) * a->dst_bytes);
    if (a->dst_stride == a->dst_bytes)
        prefetch_span(FOR_STORES, dst, 0, bytes);
}

/* ---- Offsets ---- */

/* A position among the rows of all the updates. */
typedef struct position {
    int64_t update, left; /* the rows that remain of it */
    cursor at;
} position;

static inline void seek(position *p, const loops *rows, int64_t row)
{
    const int64_t within = row % rows->count;
    p->update = row / rows->count;
    p->left = rows->count - within;
    cursor_seek(&p->at, rows, within);
}

static void prefetch_rows(const job *j, range tile)
{
    const loops *rows = &j->part->rows;
    const bool adjacent =
        loops_inner(rows).stride[AT_DST] == j->part->scaled.channels * j->part->scaled.dst_bytes;
    position p;
    seek(&p, rows, tile.first);
    for (int64_t left = range_length(tile); left > 0; p.update++, p.left = rows->count) {
        const char *dst = pointers_at(j, p.update, destination_of(j->call, p.update)).at[AT_DST];
        for (int64_t run; left > 0 && p.left > 0; left -= run, p.left -= run) {
            run = adjacent ? min64(left, cursor_run(&p.at, rows)) : 1;
            prefetch_run(&j->part->scaled, dst + p.at.offset[AT_DST], run);
            cursor_advance(&p.at, rows, run);
        }
    }
}

static void write_rows(job *j, range tile)
{
    const loops *rows = &j->part->rows;
    position p;
    seek(&p, rows, tile.first);
    for (int64_t left = range_length(tile); left > 0;
         left -= p.left, p.left = rows->count, p.update++) {
        const pointers first = pointers_at(j, p.update, destination_of(j->call, p.update));
        write_update(j, &first, &p.at, min64(left, p.left));
    }
}

static void write_tiles(job *j, range rows)
{
    for (int64_t first = rows.first; first < rows.end; first += j->part->tile_rows) {
        const range tile = {first, min64(first + j->part->tile_rows, rows.end)};
        if (j->tiling->prefetches && !j->part->scaled.streaming)
            prefetch_rows(j, tile);
        write_rows(j, tile);
    }
}

static void write_slabs(job *j, range slabs, range positions)
{
    const int64_t position_rows = j->part->position_rows,
                  slab_rows = j->tiling->positions * position_rows;
    if (j->tiling->spans_slabs) {
        write_tiles(j, (range){slabs.first * slab_rows, slabs.end * slab_rows});
        return;
    }
    for (int64_t row = slabs.first * slab_rows; row < slabs.end * slab_rows; row += slab_rows)
        write_tiles(
            j, (range){row + positions.first * position_rows, row + positions.end * position_rows});
}

/* ---- Slots ---- */

/* Tokens in consecutive slots of one page. Each head takes them all at once if that is the
 * longer loop, or if they are neighbours in a cache of transposed keys. */
static void write_run(job *j, pointers first, int64_t count, cursor *at)
{
    const scatter_part *part = j->part;
    const loops *rows = &part->rows;
    loop tokens = {count};
    for (int t = 0; t < LOOP_TENSORS; t++)
        tokens.stride[t] = part->update.stride[t] + part->position.stride[t];

    if (rows->depth == 1 && loop_continues(&tokens, rows->loop)) {
        loop all = rows->loop[0];
        all.count *= count;
        tk_feed(&j->feeder, &first, &all, j->channels);
    } else if ((tokens.stride[AT_DST] == part->scaled.dst_bytes || count > rows->count) &&
               part->scaled.joined == 1) {
        j->feeder.prefetch_at =
            (uintptr_t)first.at[AT_SRC] + (uintptr_t)(count * tokens.stride[AT_SRC]);
        for (int64_t row = 0; row < rows->count; row++, cursor_advance(at, rows, 1)) {
            const pointers head = moved(first, at->offset, 1);
            tk_feed(&j->feeder, &head, &tokens, j->channels);
        }
        j->feeder.prefetch_at = 0;
    } else {
        for (; count > 0; count--, first = moved(first, tokens.stride, 1))
            write_update(j, &first, at, rows->count);
    }
}

/* Pages are nearly always a power of two long, and a division can take as long as a narrow row. */
static inline destination destination_at(int64_t slot, int64_t page)
{
    if (slot < page)
        return (destination){0, slot};
    return page & (page - 1)
               ? (destination){slot / page, slot % page}
               : (destination){slot >> __builtin_ctzll((uint64_t)page), slot & (page - 1)};
}

static inline void prefetch_token(const job *j, int64_t token)
{
    const int64_t slot = slot_of(j->call, token);
    if (slot < 0)
        return;
    const pointers first = pointers_at(j, token, destination_at(slot, j->tiling->run_length));
    prefetch_run(&j->part->scaled, first.at[AT_DST], 1);
    if (j->part->scaled.form == MEASURED)
        prefetch_line(FOR_STORES, first.at[AT_SCALES], 0);
}

static void write_tokens(job *j, range tokens)
{
    enum { TOKENS_AHEAD = 8 };
    const int64_t page = j->tiling->run_length;
    cursor at; /* each token leaves it at the start again */
    cursor_seek(&at, &j->part->rows, 0);
    for (int64_t token = tokens.first, count; token < tokens.end; token += count) {
        const int64_t slot = slot_of(j->call, token);
        count = 1;
        if (slot < 0)
            continue;
        const destination p = destination_at(slot, page);
        const int64_t most = min64(tokens.end - token, page - p.offset);
        while (count < most && slot_of(j->call, token + count) == slot + count)
            count++;
        const pointers first = pointers_at(j, token, p);
        if (count > 1) {
            write_run(j, first, count, &at);
            continue;
        }
        if (token + TOKENS_AHEAD < tokens.end)
            prefetch_token(j, token + TOKENS_AHEAD);
        write_update(j, &first, &at, j->part->rows.count);
    }
}

static void write_heads(job *j, range heads)
{
    const loops *rows = &j->part->rows;
    for (int64_t token = 0; token < j->tiling->updates; token++) {
        const int64_t slot = slot_of(j->call, token);
        if (slot < 0)
            continue;
        const pointers first = pointers_at(j, token, destination_at(slot, j->tiling->run_length));
        cursor at;
        cursor_seek(&at, rows, heads.first);
        write_update(j, &first, &at, range_length(heads));
    }
}

/* ---- Blocks ---- */

static range heads_of(const job *j, const task *k)
{
    const scatter_tiling *t = j->tiling;
    const range own = share_of(j->call, k, token_rows(t));
    const int64_t before = j->part == t->parts ? 0 : t->parts[0].rows.count;
    return (range){max64(0, own.first - before), min64(j->part->rows.count, own.end - before)};
}

static void write_part(job *j, const task *k)
{
    const scatter_tiling *t = j->tiling;
    const scatter_part *part = j->part;
    range slabs = {0, part->slabs}, positions = {0, t->positions};
    range *cut = t->assigns_positions ? &positions : &slabs;
    if (t->assigns_heads)
        *cut = heads_of(j, k);
    else if (!j->call->in_order)
        *cut = share_of(j->call, k, cut->end);
    if (range_length(*cut) <= 0 || t->updates == 0 || part->rows.count == 0 ||
        (part->scaled.channels == 0 && part->scaled.form != MEASURED))
        return;

    for (int i = 0; i < LOOP_TENSORS; i++)
        j->start.at[i] = j->call->buffers[part->tensors[i]];
    const scatter_stages *stages = stages_of(j->call);
    tk_feeder_start(&j->feeder, &part->scaled,
                    stages->unscaled ? &stages->unscaled[part->dtype].rows : &stages->rows);
    j->channels.end = 0;
    do {
        j->channels = (range){j->channels.end,
                              min64(j->channels.end + part->tile_channels, part->scaled.channels)};
        if (t->assigns_heads)
            write_heads(j, *cut);
        else if (t->paged)
            write_tokens(j, slabs);
        else
            write_slabs(j, slabs, positions);
    } while (j->channels.end < part->scaled.channels);
    tk_feeder_finish(&j->feeder);
}

static void run(const call *c, const task *k)
{
    if (c->in_order && k->block > 0)
        return;
    job j;
    j.call = c;
    j.tiling = tiling_of(c);
    for (j.part = j.tiling->parts; j.part < j.tiling->parts + j.tiling->part_count; j.part++)
        write_part(&j, k);
}

const driver tk_quant_update_scatter_driver = {.check = tk_check_indices, .run = run};
