/* matmul's driver: from a block's units to its parts of the product. */
#include <math.h>

#include "kernels/matmul/prepare.h"
#include "kernels/matmul/tiles.h"
#include "kernels/shared/groups.h"
#include "kernels/shared/strided_copy.h"

typedef void part_function(const call *c, matmul_part part, const task *k);

static void clear_rows(const call *c, matmul_part part)
{
    static const char zero[4];
    const matmul_tiling *t = tiling_of(c);
    const range columns = items_of(part.panels, PANEL, t->w.n);
    cursor at;
    cursor_seek(&at, &t->y_rows, part.rows.first);
    for (int64_t row = part.rows.first; row < part.rows.end;
         row++, cursor_advance(&at, &t->y_rows, 1))
        tk_copy_strided(c->buffers[TK_MATMUL_Y] + at.offset[0] + columns.first * t->y_stride,
                        t->y_stride, zero, 0, dtype_bytes(t->y_dtype), range_length(columns));
}

/* Cuts a rectangle of y at the experts' boundaries. If `writes_y`, it clears the rest. */
static void each_expert(part_function *function, bool writes_y, const call *c, matmul_part whole,
                        const task *k)
{
    const matmul_tiling *t = tiling_of(c);
    group_cursor at = BEFORE_ALL_GROUPS;
    for (matmul_part part = whole;
         part.rows.first < whole.rows.end && range_length(part.panels) > 0;
         part.rows.first = part.rows.end) {
        find_group(&at, &t->groups, c->buffers[TK_MATMUL_GROUP_INDEX], part.rows.first);
        part.expert = at.group;
        part.rows.end = min64(at.end, whole.rows.end);
        if (part.expert < t->w.experts)
            function(c, part, k);
        else if (writes_y)
            clear_rows(c, part);
    }
}

/* ---- Experts, weighted by their rows ---- */

/* Walks the experts while the middle of the next is under `limit`, in units of one row's work.
 * Returns the work of those passed, and gives the row after them. */
static double work_up_to(const call *c, double limit, int64_t *row)
{
    const matmul_tiling *t = tiling_of(c);
    group_cursor at = BEFORE_ALL_GROUPS;
    double done = 0;
    for (*row = 0;; *row = at.end) {
        find_group(&at, &t->groups, c->buffers[TK_MATMUL_GROUP_INDEX], *row);
        const double work = fmax((double)(at.end - *row), t->fetch_rows);
        if (at.group == t->w.experts || done + work / 2 >= limit)
            return done;
        done += work;
    }
}

/* Each block works out its own bounds, so that a bound call keeps nothing in the workspace. */
static range rows_of_experts(const call *c, portion own)
{
    range rows;
    const double total = work_up_to(c, INFINITY, &rows.end);
    work_up_to(c, total * own.from, &rows.first);
    if (own.to < 1)
        work_up_to(c, total * own.to, &rows.end);
    else
        rows.end = ((const matmul_tiling *)tiling_of(c))->y_rows.count;
    return rows;
}

/* ---- Blocks ---- */

/* Tiles are numbered along the outputs first. */
static void multiply_tiles(const call *c, matmul_part part, range tiles, const task *k)
{
    const matmul_tiling *t = tiling_of(c);
    for (int64_t row = tiles.first / t->column_units; row * t->column_units < tiles.end; row++) {
        const int64_t start = row * t->column_units;
        part.rows = items_of((range){row, row + 1}, t->tile_rows, t->y_rows.count);
        part.panels = items_of(
            (range){max64(tiles.first - start, 0), min64(tiles.end - start, t->column_units)},
            t->unit_panels, t->w.panels);
        each_expert(tk_matmul_part, true, c, part, k);
    }
}

static void run(const call *c, const task *k)
{
    const plan *p = c->plan;
    const matmul_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    matmul_part part = {
        .rows = {0, t->y_rows.count}, .panels = {0, t->w.panels}, .k_blocks = {0, t->w.k_blocks}};
    if (t->column_units == 0)
        return;
    if (!k->follows)
        tk_forget_rows(c, area_of(c, k->worker));
    if (k->phase < t->shares_x) {
        tk_prepare_shared_rows(c, area_of(c, k->worker), share_of(c, k, t->x.rows.count));
    } else if (k->phase > t->shares_x) {
        part.panels = items_of(share_of(c, k, t->tile_strips), STRIP_PANELS, t->w.panels);
        each_expert(tk_matmul_join, true, c, part, k);
    } else if (p->split == MATMUL_TILES) {
        multiply_tiles(c, part, share, k);
    } else {
        if (p->split == MATMUL_COLUMNS)
            part.panels = items_of(share, t->unit_panels, t->w.panels);
        else if (p->split == MATMUL_ROWS)
            part.rows = items_of(share, p->geometry->rows, t->y_rows.count);
        else if (p->split == MATMUL_EXPERTS)
            part.rows = rows_of_experts(c, portion_of(c, k));
        else
            part.k_blocks = share;
        each_expert(tk_matmul_part, p->split != MATMUL_DEPTH, c, part, k);
    }
}

static tk_status check(call *c, tk_error *error)
{
    const matmul_tiling *t = tiling_of(c);
    TRY(tk_check_groups(&t->groups, c->buffers[TK_MATMUL_GROUP_INDEX], "y", t->y_rows.count,
                        error));
    return tk_check_row_numbers(c->buffers[TK_MATMUL_ROWS], t->gather_dtype, &t->gather, 0, "x",
                                t->x.rows.count, error);
}

const driver tk_matmul_driver = {.check = check, .run = run};
