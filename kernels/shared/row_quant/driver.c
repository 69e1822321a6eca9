/* The driver of quantize, swiglu_quant and rms_norm_quant: rows, their groups, and their tiles. */
#include "kernels/shared/row_quant/row_quant_stages.h"

#include <math.h>
#include <string.h>

#include "kernels/shared/factors.h"
#include "kernels/shared/row_quant/joined_rows.h"
#include "kernels/shared/row_quant/row_scale.h"
#include "kernels/shared/row_quant/row_tensors.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/simd/fence.h"

/* A block's progress through the rows. It is large, so it takes no initialiser. */
typedef struct walk {
    const call *call;
    const row_quant_tiling *tiling;
    const row_quant_stages *stages;
    const writer *writer;
    range columns;
    int64_t row;
    cursor at;
    group_cursor group;
    char *starts[QUANT_AT_SCALE]; /* of the row, in a, b and y as the stages find them */
    float *made;                  /* the row, if the operator makes it; or NULL */

    _Alignas(CACHE_LINE) float one_smooth[WIDEST_STEP], one_offset[WIDEST_STEP];
    _Alignas(CACHE_LINE) float t[T_TILE_COLUMNS], scales[T_TILE_COLUMNS / 32 + WIDEST_STEP];
    copy_tile operands[2], smooth, offsets, y;
} walk;

/* ---- Factors ---- */

static void repeat_value(float values[WIDEST_STEP], float value)
{
    for (int i = 0; i < WIDEST_STEP; i++)
        values[i] = value;
}

/* Multiplying by 1 and adding -0 change nothing, not even the sign of a zero. */
static void hold_group(walk *w)
{
    const row_quant_tiling *t = w->tiling;
    const bool per_tensor = t->factors == FACTORS_TENSOR;
    const float *smooth = (const float *)group_factors(w->call, w->group, QUANT_SMOOTH, &t->smooth);
    const float *offset =
        (const float *)group_factors(w->call, w->group, QUANT_OFFSETS, &t->offsets);
    repeat_value(w->one_smooth, per_tensor && smooth ? *smooth : 1);
    repeat_value(w->one_offset, per_tensor && offset ? *offset : -0.0f);
}

static inline factors factors_at(walk *w, int which, range tile)
{
    const bool smooth = which == QUANT_SMOOTH;
    const factor_layout *layout = smooth ? &w->tiling->smooth : &w->tiling->offsets;
    const char *values = group_factors(w->call, w->group, which, layout);
    if (!values || w->tiling->factors == FACTORS_TENSOR)
        return (factors){smooth ? w->one_smooth : w->one_offset, 0};
    return (factors){copy_in(smooth ? &w->smooth : &w->offsets,
                             values + tile.first * layout->column_stride, layout->column_stride, 4,
                             range_length(tile)),
                     -1};
}

/* ---- Tiles ---- */

static inline range tile_from(const walk *w, int64_t column)
{
    return (range){column, min64(column + w->tiling->tile_columns, w->columns.end)};
}

#define EACH_TILE(tile, w)                                                      \
    for (range tile = tile_from(w, (w)->columns.first); range_length(tile) > 0; \
         (tile) = tile_from(w, (tile).end))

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

static inline bool made_is_t(const walk *w)
{
    return w->made && !w->tiling->smooth.given;
}

static inline float *t_of_tile(walk *w, range tile)
{
    if (made_is_t(w))
        return w->made + tile.first;
    read_tile(w, w->t, tile);
    return w->t;
}

static inline char *y_at(const walk *w, range tile)
{
    const row_quant_tiling *t = w->tiling;
    return w->starts[QUANT_AT_Y] +
           (tile.first ? bytes_of(t->out_dtype, tile.first) * t->y_stride : 0);
}

/* Where the next row starts, or what follows the part of this one that has been prefetched. Two
 * streams of operands keep memory busy enough as it is. */
static inline const void *operands_after(const walk *w, range tile)
{
    const row_quant_tiling *t = w->tiling;
    const operand_layout *a = &t->operands[0];
    if (t->operands[1].size != 0 || t->band_rows)
        return w->t;
    const int64_t on = scales_rows(t)
                           ? loops_inner(&t->rows).stride[QUANT_AT_A] + tile.first * a->stride
                           : tile.end * a->stride + OPERAND_PREFETCH_BYTES;
    return (const void *)((uintptr_t)w->call->buffers[a->tensor] +
                          (uintptr_t)(w->at.offset[QUANT_AT_A] + a->offset + on));
}

static inline writing writing_of(walk *w, float *t, range tile)
{
    return (writing){copy_dst(&w->y, y_at(w, tile), w->tiling->y_stride, 1),
                     t,
                     range_length(tile),
                     w->tiling->streaming,
                     operands_after(w, tile),
                     .multiplier = 1};
}

static inline void finish_tile(walk *w, range tile)
{
    if (w->tiling->y_stride != 1)
        copy_out(&w->y, y_at(w, tile), w->tiling->y_stride, 1, range_length(tile));
}

static inline char *scale_of_row(const walk *w)
{
    return w->call->buffers[QUANT_SCALE] + w->at.offset[QUANT_AT_SCALE];
}

/* ---- Rows whose tiles stand alone ---- */

static void static_row(walk *w)
{
    EACH_TILE (tile, w) {
        writing out = writing_of(w, w->t, tile);
        out.offsets = factors_at(w, QUANT_OFFSETS, tile);
        if (w->stages->fused && w->tiling->out_dtype == TK_INT8) {
            const reading in = reading_of(w, tile);
            w->stages->fused(&in, &out);
        } else {
            out.t = t_of_tile(w, tile);
            w->writer->shifted(&out);
        }
        finish_tile(w, tile);
    }
}

static void float_row(walk *w)
{
    const row_quant_tiling *t = w->tiling;
    EACH_TILE (tile, w) {
        char *y = w->starts[QUANT_AT_Y] + tile.first * t->y_stride;
        w->writer->scaled(&(const writing){copy_dst(&w->y, y, t->y_stride, t->y_size),
                                           t_of_tile(w, tile), range_length(tile), t->streaming});
        copy_out(&w->y, y, t->y_stride, t->y_size, range_length(tile));
    }
}

static void row_of_blocks(walk *w)
{
    const row_quant_tiling *t = w->tiling;
    const int shift = __builtin_ctzll((uint64_t)t->block_size);
    EACH_TILE (tile, w) {
        writing out = writing_of(w, t_of_tile(w, tile), tile);
        out.block_size = t->block_size;
        out.rule = &t->rule;
        out.scales = w->scales;
        w->writer->blocks(&out);
        finish_tile(w, tile);
        if (t->scale_stride)
            tk_copy_strided(scale_of_row(w) + (tile.first >> shift) * t->scale_stride,
                            t->scale_stride, (const char *)w->scales, 4, 4,
                            (out.count + t->block_size - 1) >> shift);
    }
}

/* ---- Rows under one scale ---- */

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

static void write_scale(const walk *w, row_scale s)
{
    *(float *)scale_of_row(w) = stored_scale(&w->tiling->rule, s);
    if (w->tiling->mode == TK_ASYMMETRIC)
        write_zero_points(w->call, w->row, &s.zero_point, 1);
}

static void write_row(walk *w, float *t, row_extremes seen)
{
    const scale_rule *rule = &w->tiling->rule;
    const bool asymmetric = w->tiling->mode == TK_ASYMMETRIC;
    const float absmax = float_of(seen.absmax);
    const row_scale s = asymmetric ? asymmetric_scale(rule, seen.absmax, seen.least, seen.largest)
                                   : symmetric_scale(rule, seen.absmax);
    if (s.multiplier == 0)
        memset(t + w->columns.first, 0, (size_t)range_length(w->columns) * sizeof *t);
    if (w->columns.first == 0)
        write_scale(w, s);
    if (asymmetric)
        repeat_value(w->one_offset, s.zero_point);

    EACH_TILE (tile, w) {
        writing out = writing_of(w, t + tile.first, tile);
        out.multiplier = s.multiplier;
        out.offsets = (factors){w->one_offset, 0};
        (asymmetric || absmax > rule->ceiling ? w->writer->shifted : w->writer->scaled)(&out);
        finish_tile(w, tile);
    }
}

static char *seen_by(const walk *w, int block)
{
    const row_quant_tiling *t = w->tiling;
    return w->call->workspace + t->seen_offset + block * t->seen_block_bytes +
           w->row * t->seen_row_bytes;
}

/* A row that blocks share: each finds the extremes of its columns, and then takes those of all. */
static void shared_row(walk *w, float *t, int phase, int block)
{
    const size_t bytes = (size_t)w->tiling->seen_row_bytes;
    if (phase == 0) {
        const row_extremes own = read_row(w, t);
        memcpy(seen_by(w, block), &own, bytes);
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

/* ---- Bands ---- */

static inline char *row_in_tensor(const walk *w, int which)
{
    const operand_layout *operands = w->tiling->operands;
    return w->at.offset[which] + (which == QUANT_AT_Y ? w->call->buffers[QUANT_Y]
                                                      : w->call->buffers[operands[which].tensor] +
                                                            operands[which].offset);
}

static char *row_in_band(const walk *w, int which, int worker, int64_t row)
{
    const band_layout *band = &w->tiling->bands[which];
    return w->call->workspace + band->offset +
           (worker * w->tiling->band_rows + row) * band->row_bytes;
}

/* Fills a band of a or b, or empties that of y. `first` is its first row in the tensor. */
static void copy_band(const walk *w, int which, int worker, char *first, int64_t rows)
{
    const row_quant_tiling *t = w->tiling;
    const band_layout *layout = &t->bands[which];
    if (layout->row_bytes == 0)
        return;
    const bool out = which == QUANT_AT_Y;
    const int64_t size = out ? t->y_size : t->operands[which].size, column = w->columns.first;
    const grid tensor = {first + column * layout->stride, size, layout->stride};
    const grid band = {row_in_band(w, which, worker, 0) + column * size, layout->row_bytes, size};
    tk_copy_grid(w->stages->writers->transpose, out ? tensor : band, out ? band : tensor, size,
                 rows, range_length(w->columns));
}

/* ---- Blocks ---- */

/* A negative block has its rows to itself. */
static inline void run_row(walk *w, int phase, int block, int worker)
{
    const call *c = w->call;
    const row_quant_tiling *t = w->tiling;
    if (find_group(&w->group, &t->groups, c->buffers[QUANT_GROUPS], w->row))
        hold_group(w);
    float *row_of_t =
        (float *)(c->workspace + (block >= 0 && t->keeps_t ? w->row : worker) * t->t_row_bytes);
    int32_t absmax = 0;
    if (w->made) {
        absmax = w->stages->make_row(c, w->made, w->at.offset);
        w->starts[QUANT_AT_A] = (char *)w->made;
    }
    if (t->mode == TK_STATIC)
        static_row(w);
    else if (t->y_size > 1)
        float_row(w);
    else if (t->block_size)
        row_of_blocks(w);
    else if (block >= 0)
        shared_row(w, row_of_t, phase, block);
    else if (made_is_t(w) && t->mode == TK_DYNAMIC)
        write_row(w, w->made, (row_extremes){absmax});
    else
        write_row(w, row_of_t, read_row(w, row_of_t));
}

static void run_part(const call *c, range rows, range columns, int phase, int block, int worker)
{
    const row_quant_tiling *t = tiling_of(c);
    if (t->columns == 0 && !scales_rows(t))
        return;

    walk w;
    w.call = c;
    w.tiling = t;
    w.stages = stages_of(c);
    w.writer = &w.stages->writers->of[t->out_dtype];
    w.columns = columns;
    w.made = w.stages->make_row
                 ? (float *)(c->workspace + t->made_offset + worker * t->made_row_bytes)
                 : NULL;
    w.group = BEFORE_ALL_GROUPS;
    cursor_seek(&w.at, &t->rows, rows.first);
    for (w.row = rows.first; w.row < rows.end;) {
        int64_t count = rows.end - w.row;
        char *y = row_in_tensor(&w, QUANT_AT_Y);
        if (t->band_rows) {
            count = min64(min64(count, t->band_rows), cursor_run(&w.at, &t->rows));
            for (int i = QUANT_AT_A; i <= QUANT_AT_B; i++)
                copy_band(&w, i, worker, row_in_tensor(&w, i), count);
        }
        for (int64_t row = 0; row < count; row++, w.row++, cursor_advance(&w.at, &t->rows, 1)) {
#pragma GCC unroll 3
            for (int i = 0; i < COUNT_OF(w.starts); i++)
                w.starts[i] =
                    t->bands[i].row_bytes ? row_in_band(&w, i, worker, row) : row_in_tensor(&w, i);
            run_row(&w, phase, block, worker);
        }
        if (block < 0 || phase == c->plan->phases - 1)
            copy_band(&w, QUANT_AT_Y, worker, y, count);
    }
    if (t->streaming)
        stream_fence();
}

static void run_rows(const call *c, range rows, int worker)
{
    const row_quant_tiling *t = tiling_of(c);
    if (t->joined_rows)
        tk_quantise_joined(c, rows);
    else
        run_part(c, rows, (range){0, t->columns}, 0, -1, worker);
}

static void run(const call *c, const task *k)
{
    const row_quant_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    if (c->plan->split == QUANT_ROWS)
        run_rows(c, share, k->worker);
    else
        run_part(c, (range){0, t->rows.count}, items_of(share, t->strip_columns, t->columns),
                 k->phase, k->block, k->worker);
}

static tk_status check(call *c, tk_error *error)
{
    const row_quant_tiling *t = tiling_of(c);
    return tk_check_groups(&t->groups, c->buffers[QUANT_GROUPS], "x", t->rows.count, error);
}

const driver tk_quantize_driver = {.check = check, .run = run, .run_rows = run_rows};
