/* swiglu_quant's driver: rows, their groups, and their tiles. */
#include "kernels/swiglu_quant.h"

#include <math.h>
#include <string.h>

#include "kernels/simd/fence.h"
#include "kernels/staging.h"

#define TOP_FLOOR 1e-8f

/* Values that change nothing: enough for the widest target's step. */
#define EIGHT(...)                                                                             \
    __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, \
        __VA_ARGS__
static const _Alignas(CACHE_LINE) float no_smoothing[64] = {EIGHT(EIGHT(1))};
static const _Alignas(CACHE_LINE) float no_offsets[64] = {0};

static int64_t group_entry(const call *c, int64_t group)
{
    const swiglu_tiling *t = tiling_of(c);
    return read_index(c->buffers[SWIGLU_GROUPS] + group * t->group_step, t->group_dtype);
}

static tk_status check_groups(call *c, tk_error *error)
{
    const swiglu_tiling *t = tiling_of(c);
    int64_t end = 0;
    for (int64_t g = 0; t->group_dtype != TK_NO_DTYPE && g < t->groups; g++) {
        const int64_t entry = group_entry(c, g);
        const int64_t least = t->groups_are_counts ? 0 : end;
        const int64_t most = t->rows.count - (t->groups_are_counts ? end : 0);
        if (entry < least || entry > most)
            return FAIL(error, TK_ERROR_INDEX,
                        "group_index[%" PRId64 "] is %" PRId64
                        ", but as a %s it must be from %" PRId64 " to %" PRId64 ": x has %" PRId64
                        " rows, and earlier groups take %" PRId64,
                        g, entry, t->groups_are_counts ? "count" : "running total", least, most,
                        t->rows.count, end);
        end = t->groups_are_counts ? end + entry : entry;
    }
    return TK_OK;
}

/* A block's progress through the rows. */
typedef struct walk {
    const call *call;
    const swiglu_tiling *tiling;
    const swiglu_stages *stages;
    range columns;
    int64_t row;
    cursor at;
    int64_t group;     /* the row's; the number of groups if it is past the last */
    int64_t group_end; /* the first row of the next */
    staging gate, up, smooth, offsets, y;
} walk;

static void find_group(walk *w)
{
    const swiglu_tiling *t = w->tiling;
    while (w->row >= w->group_end) {
        if (++w->group == t->groups || t->group_dtype == TK_NO_DTYPE)
            w->group_end = INT64_MAX;
        else
            w->group_end =
                group_entry(w->call, w->group) + (t->groups_are_counts ? w->group_end : 0);
    }
}

static factors factors_of(walk *w, int which, int64_t column, int64_t count)
{
    const swiglu_tiling *t = w->tiling;
    const bool smooth = which == SWIGLU_SMOOTH;
    const factor_layout *layout = smooth ? &t->smooth : &t->offsets;
    if (!layout->given || w->group == t->groups)
        return (factors){smooth ? no_smoothing : no_offsets, 0};
    const char *values = w->call->buffers[which] + w->group * layout->group_step;
    if (t->factors == FACTORS_TENSOR)
        return (factors){(const float *)values, 0};
    return (factors){stage_in(smooth ? &w->smooth : &w->offsets,
                              values + column * layout->column_step, layout->column_step, 4, count),
                     -1};
}

static int64_t tile_length(const walk *w, int64_t column)
{
    return min64(w->tiling->tile_columns, w->columns.end - column);
}

static swiglu_run read_tile(walk *w, int64_t column)
{
    const swiglu_tiling *t = w->tiling;
    const int64_t count = tile_length(w, column), size = dtype_bytes(t->source);
    const char *x = w->call->buffers[SWIGLU_X] + w->at.offset[SWIGLU_AT_X] + column * t->x_step;
    return (swiglu_run){
        .gate = stage_in(&w->gate, x + t->gate_offset, t->x_step, size, count),
        .up = stage_in(&w->up, x + t->up_offset, t->x_step, size, count),
        .smooth = factors_of(w, SWIGLU_SMOOTH, column, count),
        .offsets = factors_of(w, SWIGLU_OFFSETS, column, count),
        .count = count,
        .streaming = t->streaming,
    };
}

static char *y_at(const walk *w, int64_t column)
{
    const swiglu_tiling *t = w->tiling;
    return w->call->buffers[SWIGLU_Y] + w->at.offset[SWIGLU_AT_Y] +
           (t->target == TK_INT4 ? column / 2 : column * t->y_step);
}

static void static_row(walk *w)
{
    const int64_t step = w->tiling->y_step;
    for (int64_t at = w->columns.first; at < w->columns.end; at += w->tiling->tile_columns) {
        const swiglu_run run = read_tile(w, at);
        w->stages->fused(stage_target(&w->y, y_at(w, at), step, 1), &run);
        stage_out(&w->y, y_at(w, at), step, 1, run.count);
    }
}

/* Fills the block's columns of t, and returns the bits of their largest magnitude. */
static int32_t gate_row(walk *w, float *t)
{
    int64_t top = 0;
    for (int64_t at = w->columns.first; at < w->columns.end; at += w->tiling->tile_columns) {
        const swiglu_run run = read_tile(w, at);
        top = max64(top, w->stages->gate(t + at, &run));
    }
    return (int32_t)top;
}

static void quantise_row(walk *w, float *t, int32_t top_bits)
{
    const swiglu_tiling *tiling = w->tiling;
    const float q = tiling->target == TK_INT8 ? 127 : 7;
    float top, multiplier = 0, scale = NAN;
    memcpy(&top, &top_bits, sizeof top);
    if (isfinite(top)) {
        top = top > TOP_FLOOR ? top : TOP_FLOOR;
        multiplier = q / top;
        scale = tiling->scale_is_multiplier ? multiplier : top / q;
    } else {
        memset(t + w->columns.first, 0, (size_t)range_length(w->columns) * sizeof *t);
    }
    if (w->columns.first == 0)
        *(float *)(w->call->buffers[SWIGLU_SCALE] + w->at.offset[SWIGLU_AT_SCALE]) = scale;

    for (int64_t at = w->columns.first; at < w->columns.end; at += tiling->tile_columns) {
        const swiglu_run run = {.count = tile_length(w, at), .streaming = tiling->streaming};
        w->stages->quantise(stage_target(&w->y, y_at(w, at), tiling->y_step, 1), t + at, multiplier,
                            &run);
        stage_out(&w->y, y_at(w, at), tiling->y_step, 1, run.count);
    }
}

static int32_t *top_seen(const walk *w, int block)
{
    const swiglu_tiling *t = w->tiling;
    return (int32_t *)(w->call->workspace + t->tops_offset + block * t->tops_block_bytes) + w->row;
}

/* A row that blocks share: each finds the top of its columns, and then takes the top of all. */
static void shared_row(walk *w, float *t, int phase, int block)
{
    if (phase == 0) {
        *top_seen(w, block) = gate_row(w, t);
        return;
    }
    int64_t top = 0;
    for (int other = 0; other < w->call->plan->blocks; other++)
        top = max64(top, *top_seen(w, other));
    if (!w->tiling->keeps_t)
        gate_row(w, t);
    quantise_row(w, t, (int32_t)top);
}

static void run(const call *c, int phase, int block, int worker)
{
    const swiglu_tiling *t = tiling_of(c);
    const bool shared = c->plan->split == SWIGLU_COLUMNS;
    const range share = block_share(c->plan, block);
    const range rows = shared ? (range){0, t->rows.count} : share;
    if (t->columns == 0 && !t->dynamic)
        return;

    walk w; /* no initialiser, which would clear the tiles */
    w.call = c;
    w.tiling = t;
    w.stages = stages_of(c);
    w.columns = shared ? items_of(share, SWIGLU_STRIP, t->columns) : (range){0, t->columns};
    cursor_seek(&w.at, &t->rows, rows.first);
    w.group = -1;
    w.group_end = 0;

    for (w.row = rows.first; w.row < rows.end; w.row++, cursor_advance(&w.at, &t->rows, 1)) {
        find_group(&w);
        float *row_of_t = (float *)(c->workspace + (t->keeps_t ? w.row : worker) * t->t_row_bytes);
        if (!t->dynamic)
            static_row(&w);
        else if (shared)
            shared_row(&w, row_of_t, phase, block);
        else
            quantise_row(&w, row_of_t, gate_row(&w, row_of_t));
    }
    if (t->streaming)
        stream_fence();
}

const driver tk_swiglu_quant_driver = {.check = check_groups, .run = run};
