/* The quantiser's driver: it reads each row's operands into t, and has that written. */
#include "kernels/shared/row_quant/joined_rows.h"
#include "kernels/shared/row_quant/write_row.h"

/* ---- Reading ---- */

static inline const void *operand_at(walk *w, int which, range tile)
{
    const operand_layout *o = &w->tiling->operands[which];
    return copy_in(&w->operands[which], w->starts[which] + tile.first * o->stride, o->stride,
                   o->size, range_length(tile));
}

static inline reading reading_of(walk *w, range tile)
{
    return (reading){
        operand_at(w, 0, tile), operand_at(w, 1, tile), factors_at(w, QUANT_SMOOTH, tile),
        range_length(tile),     w->tiling->alpha,       w->tiling->limit};
}

static inline int32_t read_tile(walk *w, float *t, range tile)
{
    const reading r = reading_of(w, tile);
    return w->stages
        ->read[group_factors(w->call, w->group, QUANT_SMOOTH, &w->tiling->smooth) != NULL](t, &r);
}

/* Fills the block's columns of t. */
static row_extremes read_row(walk *w, float *t)
{
    row_extremes seen = {0, INFINITY, -INFINITY};
    EACH_TILE (tile, w) {
        seen.absmax = (int32_t)max64(seen.absmax, read_tile(w, t + tile.first, tile));
        if (w->tiling->mode == TK_ASYMMETRIC)
            w->stages->writers->widen_range(&seen, t + tile.first, range_length(tile));
    }
    return seen;
}

/* ---- Rows ---- */

static void fused_tile(walk *w, range tile)
{
    const reading in = reading_of(w, tile);
    writing out = writing_of(w, w->t, tile);
    out.offsets = factors_at(w, QUANT_OFFSETS, tile);
    w->stages->fused(&in, &out);
    finish_tile(w, tile);
}

static float *row_of_t(const walk *w, int64_t number)
{
    return (float *)(w->call->workspace + number * w->tiling->t_row_bytes);
}

void tk_quantise_row(walk *w)
{
    const row_quant_tiling *t = w->tiling;
    if (scales_rows(t)) {
        float *row = row_of_t(w, w->task->worker);
        write_row(w, row, read_row(w, row));
    } else if (t->mode == TK_STATIC && t->out_dtype == TK_INT8 && w->stages->fused) {
        EACH_TILE (tile, w)
            fused_tile(w, tile);
    } else {
        EACH_TILE (tile, w) {
            read_tile(w, w->t, tile);
            write_tile(w, w->t, tile);
        }
    }
}

static char *seen_by(const walk *w, int block)
{
    const row_quant_tiling *t = w->tiling;
    return w->call->workspace + t->seen_offset + block * t->seen_block_bytes +
           w->row * t->seen_row_bytes;
}

/* A row that blocks share: each finds the extremes of its columns, and then takes those of all. */
static void shared_row(walk *w)
{
    float *t = row_of_t(w, w->tiling->keeps_t ? w->row : w->task->worker);
    const size_t bytes = (size_t)w->tiling->seen_row_bytes;
    if (w->task->phase == 0) {
        const row_extremes own = read_row(w, t);
        memcpy(seen_by(w, w->task->block), &own, bytes);
        return;
    }
    row_extremes all = {0, INFINITY, -INFINITY}, one = all;
    for (int other = 0; other < w->call->plan->blocks; other++) {
        memcpy(&one, seen_by(w, other), bytes);
        all = (row_extremes){(int32_t)max64(all.absmax, one.absmax),
                             -larger(-all.least, -one.least), larger(all.largest, one.largest)};
    }
    if (!w->tiling->keeps_t)
        read_row(w, t);
    write_row(w, t, all);
}

/* ---- Blocks ---- */

static void run_rows(const call *c, range rows, int worker)
{
    const row_quant_tiling *t = tiling_of(c);
    const task k = {.phase = c->plan->phases - 1, .worker = worker}; /* nothing is shared */
    if (t->joined_rows)
        tk_quantise_joined(c, rows);
    else
        walk_rows(c, &k, rows, (range){0, t->columns}, tk_quantise_row);
}

static void run(const call *c, const task *k)
{
    const row_quant_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    if (c->plan->split == QUANT_ROWS)
        run_rows(c, share, k->worker);
    else
        walk_rows(c, k, (range){0, t->rows.count}, items_of(share, t->strip_columns, t->columns),
                  scales_rows(t) ? shared_row : tk_quantise_row);
}

tk_status tk_check_row_groups(call *c, tk_error *error)
{
    const row_quant_tiling *t = tiling_of(c);
    return tk_check_groups(&t->groups, c->buffers[QUANT_GROUPS], "x", t->rows.count, error);
}

const driver tk_quantize_driver = {.check = tk_check_row_groups, .run = run, .run_rows = run_rows};
