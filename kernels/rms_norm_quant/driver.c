/* What rms_norm_quant adds to the quantiser's driver. */
#include <math.h>
#include <string.h>

#include "kernels/rms_norm_quant/norm_stages.h"
#include "kernels/shared/strided_copy.h"

static int64_t run_length(float_run run, int64_t left)
{
    return run.stride == dtype_bytes(run.dtype) ? left : min64(left, COPY_TILE_BYTES / 4);
}

static next_row row_after(const char *row, int64_t row_stride, float_run run)
{
    return (next_row){(uintptr_t)row + (uintptr_t)row_stride, dtype_bytes(run.dtype)};
}

void tk_normalise_row(const call *c, float *v, const int64_t *offsets)
{
    const rms_norm_quant_tiling *t = tiling_of(c);
    const norm_stages *stages = stages_of(c);
    const int64_t n = t->quant.columns, padded = round_up(n, SQUARE_SUMS);
    const loop rows = loops_inner(&t->quant.rows);
    const char *x = c->buffers[QUANT_X] + offsets[QUANT_AT_A];
    copy_tile tile;
    if (n == 0)
        return;

    tk_read_floats(stages->floats, v, x, t->x.dtype, t->x.stride, n);
    for (int64_t at = 0, count; t->residual.dtype && at < n; at += count) {
        const int64_t stride = t->residual.stride, size = dtype_bytes(t->residual.dtype);
        char *run = c->buffers[TK_RMS_NORM_QUANT_RESIDUAL] + offsets[QUANT_AT_B] + at * stride;
        count = run_length(t->residual, n - at);
        copy_in(&tile, run, stride, size, count);
        stages->add(v + at, copy_dst(&tile, run, stride, size), t->residual.dtype, count,
                    row_after(run, rows.stride[QUANT_AT_B], t->residual));
        copy_out(&tile, run, stride, size, count);
    }
    memset(v + n, 0, (size_t)(padded - n) * sizeof *v);
    const float factor = 1 / sqrtf(stages->sum_squares(v, padded) / (float)n + t->eps);
    for (int64_t at = 0, count; at < n; at += count) {
        const char *run = c->buffers[TK_RMS_NORM_QUANT_WEIGHT] + at * t->weight.stride;
        count = run_length(t->weight, n - at);
        stages->weigh(v + at, factor,
                      copy_in(&tile, run, t->weight.stride, dtype_bytes(t->weight.dtype), count),
                      t->weight_offset, count,
                      row_after(x + at * t->x.stride, rows.stride[QUANT_AT_A], t->x));
    }
}
