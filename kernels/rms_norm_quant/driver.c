/* rms_norm_quant's driver: it normalises each row as f32, and hands that to the quantiser. */
#include <math.h>

#include "kernels/rms_norm_quant/norm_stages.h"
#include "kernels/shared/row_quant/write_row.h"

static bool is_contiguous(float_run run)
{
    return !run.dtype || run.stride == dtype_bytes(run.dtype);
}

static int64_t run_length(bool contiguous, int64_t left)
{
    return contiguous ? left : min64(left, COPY_TILE_BYTES / 4);
}

/* Short rows go by too quickly for the very next one to arrive in time. */
static next_row row_after(const char *row, int64_t row_stride, float_run run)
{
    const int64_t rows = 0 < row_stride && row_stride < OPERAND_PREFETCH_BYTES / 2 ? 4 : 1;
    return (next_row){(uintptr_t)row + (uintptr_t)(rows * row_stride), dtype_bytes(run.dtype)};
}

/* Makes v, and returns the sum of its squares. */
static float start_row(const call *c, float *v, const int64_t *offsets)
{
    const rms_norm_quant_tiling *t = tiling_of(c);
    const norm_stages *stages = stages_of(c);
    const loop rows = loops_inner(&t->quant.rows);
    const float_run residual = t->residual;
    _Alignas(CACHE_LINE) float sums[SQUARE_SUMS];
    copy_tile tiles[2];
    float total = 0;
    for (int64_t at = 0, n; at < t->quant.columns; at += n) {
        n = run_length(is_contiguous(t->x) && is_contiguous(residual), t->quant.columns - at);
        const char *x = c->buffers[QUANT_X] + offsets[QUANT_AT_A] + at * t->x.stride;
        norm_input in = {copy_in(&tiles[0], x, t->x.stride, dtype_bytes(t->x.dtype), n),
                         NULL,
                         t->x.dtype,
                         residual.dtype,
                         n,
                         at > 0,
                         row_after(x, rows.stride[QUANT_AT_A], t->x)};
        if (!residual.dtype) {
            total = stages->start(v + at, &in, sums);
            continue;
        }
        const int64_t size = dtype_bytes(residual.dtype);
        char *run =
            c->buffers[TK_RMS_NORM_QUANT_RESIDUAL] + offsets[QUANT_AT_B] + at * residual.stride;
        copy_in(&tiles[1], run, residual.stride, size, n);
        in.residual = copy_dst(&tiles[1], run, residual.stride, size);
        in.next = row_after(run, rows.stride[QUANT_AT_B], residual);
        total = stages->start(v + at, &in, sums);
        copy_out(&tiles[1], run, residual.stride, size, n);
    }
    return total;
}

/* Makes t in v, and returns the bits of its largest magnitude. */
static int32_t normalise(const call *c, float *v, const int64_t *offsets)
{
    const rms_norm_quant_tiling *t = tiling_of(c);
    const norm_stages *stages = stages_of(c);
    const int64_t columns = t->quant.columns;
    const float factor = 1 / sqrtf(start_row(c, v, offsets) / (float)columns + t->eps);
    copy_tile tile;
    int32_t absmax = 0;
    for (int64_t at = 0, n; at < columns; at += n) {
        n = run_length(is_contiguous(t->weight), columns - at);
        const void *weight =
            copy_in(&tile, c->buffers[TK_RMS_NORM_QUANT_WEIGHT] + at * t->weight.stride,
                    t->weight.stride, dtype_bytes(t->weight.dtype), n);
        const next_row next =
            row_after(c->buffers[QUANT_X] + offsets[QUANT_AT_A] + at * t->x.stride,
                      loops_inner(&t->quant.rows).stride[QUANT_AT_A], t->x);
        absmax = (int32_t)max64(absmax,
                                stages->weigh(v + at, factor, weight, t->weight_offset, n, next));
    }
    return absmax;
}

static void run_row(walk *w)
{
    const rms_norm_quant_tiling *t = tiling_of(w->call);
    float *v = (float *)(w->call->workspace + t->v_offset + w->task->worker * t->v_row_bytes);
    const int32_t absmax = normalise(w->call, v, w->at.offset);
    if (t->quant.smooth.given || t->quant.mode == TK_ASYMMETRIC) {
        w->starts[QUANT_AT_A] = (char *)v;
        tk_quantise_row(w);
    } else if (scales_rows(&t->quant)) {
        write_row(w, v, (row_extremes){absmax});
    } else {
        EACH_TILE (tile, w)
            write_tile(w, v + tile.first, tile);
    }
}

static void run_rows(const call *c, range rows, int worker)
{
    const row_quant_tiling *t = tiling_of(c);
    walk_rows(c, &(const task){.worker = worker}, rows, (range){0, t->columns}, run_row);
}

static void run(const call *c, const task *k)
{
    run_rows(c, units_of(c, k), k->worker);
}

const driver tk_rms_norm_quant_driver = {
    .check = tk_check_row_groups, .run = run, .run_rows = run_rows};
