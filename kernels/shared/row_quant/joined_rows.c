#include "kernels/shared/row_quant/joined_rows.h"

#include <math.h>
#include <string.h>

#include "kernels/shared/row_quant/row_quant_stages.h"
#include "kernels/shared/row_quant/row_tensors.h"
#include "kernels/shared/short_rows/repeater.h"
#include "kernels/simd/fence.h"

enum { TILE = T_TILE_COLUMNS + WIDEST_STEP };

/* Rows of one group and one run of the innermost loop. It is large, so it takes no initialiser. */
typedef struct batch {
    const call *call;
    const row_quant_tiling *tiling;
    const row_quant_stages *stages;
    loop strides;
    int64_t first;
    cursor at;
    bool smoothed;
    short_rows rows;

    _Alignas(CACHE_LINE) float t[TILE], smooth[TILE], offsets[TILE];
    union {
        _Alignas(CACHE_LINE) char operands[2 * 4 * T_TILE_COLUMNS];
        struct {
            float scaled[TILE];
            char y[4 * T_TILE_COLUMNS];
        };
    };
} batch;

/* Repeats a group's factors for as many rows as a batch can have. Returns whether it has any. */
static bool hold_factors(batch *b, group_cursor group, int which, int64_t rows)
{
    const row_quant_tiling *t = b->tiling;
    const bool smooth = which == QUANT_SMOOTH;
    const factor_layout *layout = smooth ? &t->smooth : &t->offsets;
    const char *given = group_factors(b->call, group, which, layout);
    const bool per_channel = given && t->factors == FACTORS_CHANNEL;
    float *held = smooth ? b->smooth : b->offsets;
    if (given || !smooth) {
        tk_copy_strided((char *)held, 4, given ? given : (const char *)&(const float){-0.0f},
                        per_channel ? layout->column_stride : 0, 4, t->columns);
        tk_repeat_bytes(held, 4 * t->columns, 4 * t->columns * rows);
    }
    return given;
}

static bool is_dense(grid g, int64_t size, int64_t columns)
{
    return g.stride == size && g.row_stride == columns * size;
}

static const char *dense_operand(batch *b, int which)
{
    const operand_layout *o = &b->tiling->operands[which];
    const grid from = {b->call->buffers[o->tensor] + b->at.offset[QUANT_AT_A + which] + o->offset,
                       b->strides.stride[QUANT_AT_A + which], o->stride};
    if (o->size == 0 || is_dense(from, o->size, b->rows.columns))
        return from.start;
    const grid to = {b->operands + which * 4 * T_TILE_COLUMNS, b->rows.columns * o->size, o->size};
    tk_copy_grid(b->stages->writers->transpose, to, from, o->size, b->rows.rows, b->rows.columns);
    return to.start;
}

static void write_scales(const batch *b, int64_t in_row)
{
    const grid to = {b->call->buffers[QUANT_SCALE] + b->at.offset[QUANT_AT_SCALE],
                     b->strides.stride[QUANT_AT_SCALE], in_row > 1 ? b->tiling->scale_stride : 4};
    tk_copy_grid(b->stages->writers->transpose, to, (grid){(char *)b->rows.scales, 4 * in_row, 4},
                 4, b->rows.rows, in_row);
}

/* They also become the offsets. */
static void write_joined_zero_points(batch *b)
{
    const short_rows *j = &b->rows;
    write_zero_points(b->call, b->first, j->zero_points, j->rows);
    for (int64_t row = 0, columns = j->columns; row < j->rows; row++) {
        const float z = j->zero_points[row];
        for (int64_t at = row * columns; at < (row + 1) * columns; at += 4)
            memcpy(b->offsets + at, (const float[]){z, z, z, z}, 16);
    }
}

static void encode(batch *b, writing *out)
{
    const row_quant_tiling *t = b->tiling;
    const writers *all = b->stages->writers;
    const writer *own = &all->of[t->out_dtype];
    if (t->block_size) {
        own->blocks(out);
        if (t->scale_stride)
            write_scales(b, t->columns / t->block_size);
        return;
    }
    if (scales_rows(t)) {
        all->measure_joined(&b->rows, &t->rule, t->mode == TK_ASYMMETRIC);
        if (t->mode == TK_ASYMMETRIC)
            write_joined_zero_points(b);
        all->scale_joined(out->t = b->scaled, &b->rows);
        write_scales(b, 1);
    }
    const bool in_range = t->mode == TK_DYNAMIC && (t->y_size > 1 || isinf(t->rule.ceiling));
    (in_range ? own->scaled : own->shifted)(out);
}

static void quantise(batch *b)
{
    const row_quant_tiling *t = b->tiling;
    const int64_t count = b->rows.rows * t->columns;
    const reading in = {
        dense_operand(b, 0), dense_operand(b, 1), {b->smooth, -1}, count, t->alpha, t->limit};
    b->stages->read[b->smoothed](b->t, &in);
    memset(b->t + count, 0, WIDEST_STEP); /* a vector, for the last row to run over */

    /* Packed dtypes are copied as their bytes. */
    const int64_t row_bytes = bytes_of(t->out_dtype, t->columns), columns = row_bytes / t->y_size;
    const grid y = {b->call->buffers[QUANT_Y] + b->at.offset[QUANT_AT_Y],
                    b->strides.stride[QUANT_AT_Y], t->y_stride};
    const bool direct = is_dense(y, t->y_size, columns);
    const uintptr_t next =
        (uintptr_t)b->call->buffers[QUANT_X] +
        (uintptr_t)(b->at.offset[QUANT_AT_A] + b->rows.rows * b->strides.stride[QUANT_AT_A]);
    encode(b, &(writing){direct ? y.start : b->y,
                         b->t,
                         count,
                         direct && t->streaming,
                         (const void *)next,
                         1,
                         {b->offsets, -1},
                         t->block_size,
                         &t->rule,
                         b->rows.scales});
    if (!direct)
        tk_copy_grid(b->stages->writers->transpose, y, (grid){b->y, row_bytes, t->y_size},
                     t->y_size, b->rows.rows, columns);
}

void tk_quantise_joined(const call *c, range rows)
{
    const row_quant_tiling *t = tiling_of(c);
    batch b;
    b.call = c;
    b.tiling = t;
    b.stages = stages_of(c);
    b.strides = loops_inner(&t->rows);
    b.rows.t = b.t;
    b.rows.columns = t->columns;
    b.smoothed = false;
    group_cursor group = BEFORE_ALL_GROUPS;
    cursor_seek(&b.at, &t->rows, rows.first);
    for (b.first = rows.first; b.first < rows.end; b.first += b.rows.rows) {
        const bool new_group = find_group(&group, &t->groups, c->buffers[QUANT_GROUPS], b.first);
        const int64_t most = min64(t->joined_rows, min64(rows.end, group.end) - b.first);
        if (new_group) {
            b.smoothed = hold_factors(&b, group, QUANT_SMOOTH, most);
            hold_factors(&b, group, QUANT_OFFSETS, most);
        }
        b.rows.rows = min64(most, cursor_run(&b.at, &t->rows));
        quantise(&b);
        cursor_advance(&b.at, &t->rows, b.rows.rows);
    }
    if (t->streaming)
        stream_fence();
}
