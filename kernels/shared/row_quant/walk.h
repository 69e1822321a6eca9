/* The quantiser's walk through rows: their groups, their bands and their tiles. It is inlined into
 * each driver, with what that does to a row. */
#ifndef KERNELS_SHARED_ROW_QUANT_WALK_H
#define KERNELS_SHARED_ROW_QUANT_WALK_H

#include "kernels/shared/row_quant/row_quant_stages.h"
#include "kernels/shared/row_quant/row_tensors.h"
#include "kernels/simd/fence.h"

/* A block's progress through the rows. It is large, so it takes no initialiser. */
typedef struct walk {
    const call *call;
    const row_quant_tiling *tiling;
    const row_quant_stages *stages;
    const writer *writer;
    range columns;
    const task *task;
    int64_t row;
    cursor at;
    group_cursor group;
    char *starts[QUANT_AT_SCALE]; /* of the row, in a, b and y as the stages find them */

    _Alignas(CACHE_LINE) float one_smooth[WIDEST_STEP], one_offset[WIDEST_STEP];
    _Alignas(CACHE_LINE) float t[T_TILE_COLUMNS], scales[T_TILE_COLUMNS / 32 + WIDEST_STEP];
    copy_tile operands[2], smooth, offsets, y;
} walk;

/* ---- Factors ---- */

static inline void repeat_value(float values[WIDEST_STEP], float value)
{
    for (int i = 0; i < WIDEST_STEP; i++)
        values[i] = value;
}

/* Multiplying by 1 and adding -0 change nothing, not even the sign of a zero. */
static inline void hold_group(walk *w)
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

/* ---- Bands ---- */

static inline char *row_in_tensor(const walk *w, int which)
{
    const operand_layout *operands = w->tiling->operands;
    return w->at.offset[which] + (which == QUANT_AT_Y ? w->call->buffers[QUANT_Y]
                                                      : w->call->buffers[operands[which].tensor] +
                                                            operands[which].offset);
}

static inline char *row_in_band(const walk *w, int which, int64_t row)
{
    const band_layout *band = &w->tiling->bands[which];
    return w->call->workspace + band->offset +
           (w->task->worker * w->tiling->band_rows + row) * band->row_bytes;
}

/* Fills a band of a or b, or empties that of y. `first` is its first row in the tensor. */
static inline void copy_band(const walk *w, int which, char *first, int64_t rows)
{
    const row_quant_tiling *t = w->tiling;
    const band_layout *layout = &t->bands[which];
    if (layout->row_bytes == 0)
        return;
    const bool out = which == QUANT_AT_Y;
    const int64_t size = out ? t->y_size : t->operands[which].size, column = w->columns.first;
    const grid tensor = {first + column * layout->stride, size, layout->stride};
    const grid band = {row_in_band(w, which, 0) + column * size, layout->row_bytes, size};
    tk_copy_grid(w->stages->writers->transpose, out ? tensor : band, out ? band : tensor, size,
                 rows, range_length(w->columns));
}

/* ---- Rows ---- */

/* Visits each row, for some of its columns. The plan's last phase is the one that writes y. */
static inline __attribute__((always_inline)) void
walk_rows(const call *c, const task *k, range rows, range columns, void (*visit)(walk *w))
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
    w.task = k;
    w.group = BEFORE_ALL_GROUPS;
    cursor_seek(&w.at, &t->rows, rows.first);
    for (w.row = rows.first; w.row < rows.end;) {
        int64_t count = rows.end - w.row;
        char *y = row_in_tensor(&w, QUANT_AT_Y);
        if (t->band_rows) {
            count = min64(min64(count, t->band_rows), cursor_run(&w.at, &t->rows));
            for (int i = QUANT_AT_A; i <= QUANT_AT_B; i++)
                copy_band(&w, i, row_in_tensor(&w, i), count);
        }
        for (int64_t row = 0; row < count; row++, w.row++, cursor_advance(&w.at, &t->rows, 1)) {
#pragma GCC unroll 3
            for (int i = 0; i < COUNT_OF(w.starts); i++)
                w.starts[i] =
                    t->bands[i].row_bytes ? row_in_band(&w, i, row) : row_in_tensor(&w, i);
            if (find_group(&w.group, &t->groups, c->buffers[QUANT_GROUPS], w.row))
                hold_group(&w);
            visit(&w);
        }
        if (k->phase == c->plan->phases - 1)
            copy_band(&w, QUANT_AT_Y, y, count);
    }
    if (t->streaming)
        stream_fence();
}

/* Reads a whole row from `starts`, and writes it. */
void tk_quantise_row(walk *w);

tk_status tk_check_row_groups(call *c, tk_error *error);

#endif
