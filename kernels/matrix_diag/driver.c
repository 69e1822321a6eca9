/* matrix_diag's driver. */
#include "kernels/matrix_diag/matrix_diag_stages.h"

#include <string.h>

#include "kernels/shared/strided_copy.h"
#include "kernels/simd/fence.h"

static void copy(const diag_tiling *t, const diag_run *run)
{
    if (run->x_matrix_stride == t->element_bytes && run->y_matrix_stride == t->element_bytes)
        memcpy(run->y, run->x, (size_t)(run->rows * t->element_bytes));
    else
        tk_copy_strided(run->y, run->y_matrix_stride, run->x, run->x_matrix_stride,
                        t->element_bytes, run->rows);
}

/* The C library's memset knows the fastest way to clear memory on the CPU at hand, but nothing else
 * goes on meanwhile. That counts where there is an element for every few lines. */
static void clear_and_store(const diag_tiling *t, const diag_stages *stages, const diag_run *run)
{
    const int64_t row_bytes = t->n * t->element_bytes;
    if (!t->prefers_memset && row_bytes >= CACHE_LINE && row_bytes <= 16 * CACHE_LINE) {
        stages->rows(t, run);
        return;
    }
    if (t->rows_adjacent)
        memset(run->y, 0, (size_t)(run->rows * row_bytes));
    for (int64_t row = 0; !t->rows_adjacent && row < run->rows; row++)
        memset(run->y + row * t->row_stride, 0, (size_t)row_bytes);
    stages->diagonal(t, run);
}

static void make_pattern(diag_pattern *pattern, const diag_tiling *t, int64_t vector_bytes)
{
    const int64_t size = t->element_bytes, matrix_bytes = t->n * t->n * size;
    tk_make_repeater(&pattern->repeats, t->n, size, vector_bytes);
    memset(pattern->mask, 0, (size_t)matrix_bytes);
    for (int64_t i = 0; i < t->n; i++)
        memset(pattern->mask + i * (t->n + 1) * size, 0xFF, (size_t)size);
    tk_repeat_bytes(pattern->mask, matrix_bytes, matrix_bytes + t->n * vector_bytes);
}

/* Whether a split's runs may go on from one matrix into the next. */
static bool crosses_matrices(const diag_tiling *t, int way)
{
    if (way == DIAG_PACKED)
        return t->matrices_adjacent &&
               loops_inner(&t->matrices).stride[DIAG_X] == t->n * t->element_bytes;
    return way == DIAG_MATRICES ? t->matrices_adjacent : way != DIAG_BANDS;
}

/* `packed` streams only a run that starts on a line. So one that does not ends at the first matrix
 * that does, if there is any. */
static int64_t rows_until_aligned(const diag_tiling *t, const diag_run *run)
{
    for (int64_t row = 0; row < min64(run->rows, CACHE_LINE * t->n); row += t->n)
        if ((uintptr_t)(run->y + row * t->row_stride) % CACHE_LINE == 0)
            return row > 0 ? row : run->rows;
    return run->rows;
}

static void run(const call *c, const task *k)
{
    const diag_tiling *t = tiling_of(c);
    const diag_stages *stages = stages_of(c);
    const int way = c->plan->split;
    const range rows = items_of(units_of(c, k), t->unit_rows, t->matrices.count * t->n);
    if (range_length(rows) == 0)
        return;

    diag_pattern pattern;
    if (way == DIAG_PACKED)
        make_pattern(&pattern, t, c->plan->budget.vector_bytes);
    const bool crosses = crosses_matrices(t, way);
    const bool streaming =
        t->streaming && (uintptr_t)c->buffers[DIAG_Y] % (uintptr_t)t->element_bytes == 0;
    const int64_t most = streaming ? INT64_MAX : t->tile_rows; /* a stream has tiles of its own */
    const loop inner = loops_inner(&t->matrices);
    diag_run run = {.first = rows.first % t->n,
                    .x_matrix_stride = inner.stride[DIAG_X],
                    .y_matrix_stride = inner.stride[DIAG_Y]};
    cursor at;
    cursor_seek(&at, &t->matrices, rows.first / t->n);

    for (int64_t left = range_length(rows); left > 0; left -= run.rows) {
        run.rows = min64(min64(left, most),
                         (crosses ? cursor_run(&at, &t->matrices) : 1) * t->n - run.first);
        run.x = c->buffers[DIAG_X] + at.offset[DIAG_X] + run.first * t->x_stride;
        run.y = c->buffers[DIAG_Y] + at.offset[DIAG_Y] + run.first * t->row_stride;
        if (way == DIAG_PACKED && streaming)
            run.rows = rows_until_aligned(t, &run);
        if (way == DIAG_COPY)
            copy(t, &run);
        else if (way == DIAG_ELEMENTS)
            stages->elements(t, &run);
        else if (way == DIAG_PACKED)
            stages->packed(t, &run, &pattern);
        else if (streaming)
            stages->streamed(t, &run);
        else
            clear_and_store(t, stages, &run);
        cursor_advance(&at, &t->matrices, (run.first + run.rows) / t->n);
        run.first = (run.first + run.rows) % t->n;
    }
    if (t->streaming)
        stream_fence();
}

const driver tk_matrix_diag_driver = {.run = run};
