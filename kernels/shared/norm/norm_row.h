/* How a norm's driver starts a row, and how it hands the result to the quantiser. */
#ifndef KERNELS_SHARED_NORM_NORM_ROW_H
#define KERNELS_SHARED_NORM_NORM_ROW_H

#include "kernels/shared/norm/norm_stages.h"
#include "kernels/shared/row_quant/write_row.h"

static inline float *row_of_v(const walk *w)
{
    const norm_tiling *t = tiling_of(w->call);
    return (float *)(w->call->workspace + t->v_offset + w->task->worker * t->v_row_bytes);
}

static inline bool is_contiguous(operand run)
{
    return !run.dtype || run.stride[0] == dtype_bytes(run.dtype);
}

static inline int64_t run_length(bool contiguous, int64_t left)
{
    return contiguous ? left : min64(left, COPY_TILE_BYTES / 4);
}

/* Short rows go by too quickly for the very next one to arrive in time. */
static inline next_row row_after(const char *row, int64_t row_stride, operand run)
{
    const int64_t rows = 0 < row_stride && row_stride < OPERAND_PREFETCH_BYTES / 2 ? 4 : 1;
    return (next_row){(uintptr_t)row + (uintptr_t)(rows * row_stride), dtype_bytes(run.dtype)};
}

/* Makes v, and returns the sum of its terms. */
static inline float start_row(const call *c, float *v, const int64_t *offsets)
{
    const norm_tiling *t = tiling_of(c);
    const norm_stages *stages = stages_of(c);
    const loop rows = loops_inner(&t->quant.rows);
    const operand residual = t->residual;
    _Alignas(CACHE_LINE) float sums[NORM_SUMS];
    copy_tile tiles[2];
    float total = 0;
    for (int64_t at = 0, n; at < t->quant.columns; at += n) {
        n = run_length(is_contiguous(t->x) && is_contiguous(residual), t->quant.columns - at);
        const char *x = c->buffers[QUANT_X] + offsets[QUANT_AT_A] + at * t->x.stride[0];
        norm_input in = {copy_in(&tiles[0], x, t->x.stride[0], dtype_bytes(t->x.dtype), n),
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
        char *run = c->buffers[NORM_RESIDUAL] + offsets[QUANT_AT_B] + at * residual.stride[0];
        copy_in(&tiles[1], run, residual.stride[0], size, n);
        in.residual = copy_dst(&tiles[1], run, residual.stride[0], size);
        in.next = row_after(run, rows.stride[QUANT_AT_B], residual);
        total = stages->start(v + at, &in, sums);
        copy_out(&tiles[1], run, residual.stride[0], size, n);
    }
    return total;
}

/* What to prefetch while columns from `at` on are weighed. */
static inline next_row x_after(const call *c, const int64_t *offsets, int64_t at)
{
    const norm_tiling *t = tiling_of(c);
    return row_after(c->buffers[QUANT_X] + offsets[QUANT_AT_A] + at * t->x.stride[0],
                     loops_inner(&t->quant.rows).stride[QUANT_AT_A], t->x);
}

/* v has become t, but for any smoothing. `absmax` is the bits of its largest magnitude. */
static inline void finish_row(walk *w, float *v, int32_t absmax)
{
    if (w->tiling->smooth.given || w->tiling->mode == TK_ASYMMETRIC) {
        w->starts[QUANT_AT_A] = (char *)v;
        tk_quantise_row(w);
    } else if (scales_rows(w->tiling)) {
        write_row(w, v, (row_extremes){absmax});
    } else {
        EACH_TILE (tile, w)
            write_tile(w, v + tile.first, tile);
    }
}

#endif
