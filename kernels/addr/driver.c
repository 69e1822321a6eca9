/* addr's driver. */
#include "kernels/addr/addr_stages.h"

#include "kernels/simd/fence.h"

static char *operand_at(const call *c, int which, int64_t row, int64_t column)
{
    const spread s = ((const addr_tiling *)tiling_of(c))->operands[which];
    return c->buffers[which] + row * s.row_stride + column * s.column_stride;
}

static bool is_read(const call *c, int which)
{
    return c->plan->footprint.used >> which & 1;
}

/* ---- rows and columns: the operands are used where they are, unless they are strided ---- */

static bool is_strided(const call *c, const addr_run *run, int which)
{
    const addr_tiling *t = tiling_of(c);
    const bool along =
        which == ADDR_INPUT ? run->input_along : which != (t->transposed ? ADDR_VEC2 : ADDR_VEC1);
    return is_read(c, which) && along && t->operands[which].column_stride != t->element_bytes;
}

/* Row by row. An operand that is the same for every row is gathered once. */
static void update_strided(const call *c, addr_run run)
{
    const addr_tiling *t = tiling_of(c);
    const addr_stages *stages = stages_of(c);
    const addr_run whole = run;
    copy_tile tiles[4];
    run.rows = 1;
    for (int64_t row = 0; row < whole.rows; row++) {
        for (int i = ADDR_INPUT; i <= ADDR_OUT; i++) {
            char *start = whole.operands[i] + row * whole.row_strides[i];
            const bool strided = is_strided(c, &run, i);
            if (strided && i != ADDR_OUT && (row == 0 || whole.row_strides[i] != 0))
                copy_in(&tiles[i], start, t->operands[i].column_stride, t->element_bytes,
                        run.count);
            run.operands[i] = strided ? tiles[i].bytes : start;
        }
        stages->update(&run);
        copy_out(&tiles[ADDR_OUT], whole.operands[ADDR_OUT] + row * whole.row_strides[ADDR_OUT],
                 t->operands[ADDR_OUT].column_stride, t->element_bytes, run.count);
    }
}

/* Where input is in one order and out in the other, and nothing else is strided. */
static bool is_crosswise(const call *c, const addr_run *run)
{
    const addr_tiling *t = tiling_of(c);
    return is_strided(c, run, ADDR_INPUT) && run->row_strides[ADDR_INPUT] == t->element_bytes &&
           !is_strided(c, run, ADDR_VEC1) && !is_strided(c, run, ADDR_VEC2) &&
           !is_strided(c, run, ADDR_OUT);
}

/* The input is transposed through a tile, two lines of each column at a time. */
static void update_crosswise(const call *c, addr_run run)
{
    enum { COLUMNS = 128, BAND_BYTES = 2 * CACHE_LINE };
    const addr_tiling *t = tiling_of(c);
    const addr_stages *stages = stages_of(c);
    const addr_run whole = run;
    const int64_t size = t->element_bytes;
    _Alignas(CACHE_LINE) char tile[COLUMNS * BAND_BYTES];
    for (int64_t column = 0; column < whole.count; column += COLUMNS) {
        for (int64_t row = 0; row < whole.rows; row += run.rows) {
            run.rows = min64(BAND_BYTES / size, whole.rows - row);
            run.count = min64(COLUMNS, whole.count - column);
            for (int i = ADDR_INPUT; i <= ADDR_OUT; i++)
                run.operands[i] = whole.operands[i] + row * whole.row_strides[i] +
                                  column * t->operands[i].column_stride;
            tk_copy_grid(
                stages->transpose, (grid){tile, COLUMNS * size, size},
                (grid){run.operands[ADDR_INPUT], size, t->operands[ADDR_INPUT].column_stride}, size,
                run.rows, run.count);
            run.operands[ADDR_INPUT] = tile;
            run.row_strides[ADDR_INPUT] = COLUMNS * size;
            stages->update(&run);
        }
    }
}

static void update_strips(const call *c, addr_run *run, range rows, range columns)
{
    const addr_tiling *t = tiling_of(c);
    const addr_stages *stages = stages_of(c);
    run->form = t->transposed ? VEC1_ALONG : VEC2_ALONG;
    run->input_along = t->operands[ADDR_INPUT].column_stride != 0;
    run->rows = range_length(rows);
    for (int64_t column = columns.first; column < columns.end; column += t->tile_columns) {
        run->count = min64(t->tile_columns, columns.end - column);
        for (int i = ADDR_INPUT; i <= ADDR_OUT; i++) {
            run->operands[i] = operand_at(c, i, rows.first, column);
            run->row_strides[i] = t->operands[i].row_stride;
        }
        if (!t->strided)
            stages->update(run);
        else if (is_crosswise(c, run))
            update_crosswise(c, *run);
        else
            update_strided(c, *run);
    }
}

/* ---- flat: a tile of rows is one long row, and every operand is laid out to match ---- */

typedef struct flattener {
    repeater repeats;
    _Alignas(CACHE_LINE) char tiles[4][REPEATED_BYTES];
} flattener;

static bool is_dense(const addr_tiling *t, int which)
{
    const spread s = t->operands[which];
    return s.column_stride == t->element_bytes && s.row_stride == t->columns * t->element_bytes;
}

static char *flatten(const call *c, flattener *f, int which, range rows, bool first_tile)
{
    const addr_tiling *t = tiling_of(c);
    const spread s = t->operands[which];
    const int64_t size = t->element_bytes, row_bytes = t->columns * size,
                  count = range_length(rows);
    char *start = operand_at(c, which, rows.first, 0), *tile = f->tiles[which];
    if (!is_read(c, which) || is_dense(t, which))
        return start;
    if (which == ADDR_OUT || (s.row_stride == 0 && !first_tile))
        return tile;

    if (s.row_stride == 0) {
        tk_copy_strided(tile, size, start, s.column_stride, size, t->columns);
        tk_repeat_bytes(tile, row_bytes, count * row_bytes);
    } else if (s.column_stride == 0) {
        char *gathered = f->tiles[ADDR_OUT]; /* free until the stage writes it */
        if (s.row_stride != size)
            tk_copy_strided(gathered, size, start, s.row_stride, size, count);
        ((const addr_stages *)stages_of(c))
            ->repeat(tile, s.row_stride == size ? start : gathered, count * size, &f->repeats);
    } else {
        tk_copy_grid(((const addr_stages *)stages_of(c))->transpose, (grid){tile, row_bytes, size},
                     (grid){start, s.row_stride, s.column_stride}, size, count, t->columns);
    }
    return tile;
}

static void update_flat(const call *c, addr_run *run, range rows)
{
    const addr_tiling *t = tiling_of(c);
    const int64_t size = t->element_bytes;
    const spread out = t->operands[ADDR_OUT];
    flattener f;
    tk_make_repeater(&f.repeats, t->columns, size, c->plan->budget.vector_bytes);
    run->form = BOTH_ALONG;
    run->input_along = true;
    run->rows = 1;
    run->streaming &= is_dense(t, ADDR_OUT);
    for (int64_t row = rows.first; row < rows.end; row += t->tile_rows) {
        const range tile = {row, min64(row + t->tile_rows, rows.end)};
        for (int i = ADDR_INPUT; i <= ADDR_OUT; i++)
            run->operands[i] = flatten(c, &f, i, tile, row == rows.first);
        run->count = range_length(tile) * t->columns;
        ((const addr_stages *)stages_of(c))->update(run);
        if (!is_dense(t, ADDR_OUT))
            tk_copy_grid(((const addr_stages *)stages_of(c))->transpose,
                         (grid){operand_at(c, ADDR_OUT, row, 0), out.row_stride, out.column_stride},
                         (grid){f.tiles[ADDR_OUT], t->columns * size, size}, size,
                         range_length(tile), t->columns);
    }
}

static void run(const call *c, const task *k)
{
    const addr_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    if (t->rows == 0 || t->columns == 0)
        return;
    /* In place, the lines have been read already, and streaming would save nothing. */
    const bool in_place = c->buffers[ADDR_INPUT] == c->buffers[ADDR_OUT];
    addr_run run = {.beta = t->beta, .alpha = t->alpha, .streaming = t->streaming && !in_place};
    if (c->plan->split == ADDR_FLAT)
        update_flat(c, &run, share);
    else if (c->plan->split == ADDR_ROWS)
        update_strips(c, &run, share, (range){0, t->columns});
    else
        update_strips(c, &run, (range){0, t->rows}, items_of(share, ADDR_STRIP, t->columns));
    if (run.streaming)
        stream_fence();
}

const driver tk_addr_driver = {.run = run};
