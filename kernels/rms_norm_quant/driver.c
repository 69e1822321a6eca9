/* rms_norm_quant's driver: it normalises each row as f32, and hands that to the quantiser. */
#include <math.h>

#include "kernels/rms_norm_quant/rms_norm_stages.h"
#include "kernels/shared/norm/norm_row.h"

static void run_row(walk *w)
{
    const call *c = w->call;
    const rms_norm_quant_tiling *t = tiling_of(c);
    const rms_norm_stages *stages = stages_of(c);
    const int64_t columns = t->norm.quant.columns;
    float *v = row_of_v(w);
    const float factor = 1 / sqrtf(start_row(c, v, w->at.offset) / (float)columns + t->norm.eps);
    copy_tile tile;
    int32_t absmax = 0;
    for (int64_t at = 0, n; at < columns; at += n) {
        n = run_length(is_contiguous(t->weight), columns - at);
        const void *weight = copy_in(&tile, c->buffers[NORM_WEIGHT] + at * t->weight.stride[0],
                                     t->weight.stride[0], dtype_bytes(t->weight.dtype), n);
        absmax = (int32_t)max64(absmax, stages->weigh(v + at, factor, weight, t->weight_offset, n,
                                                      x_after(c, w->at.offset, at)));
    }
    finish_row(w, v, absmax);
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
