/* layer_norm_quant's driver: it normalises each row as f32, and hands that to the quantiser. */
#include <math.h>

#include "kernels/layer_norm_quant/layer_norm_stages.h"
#include "kernels/shared/norm/norm_row.h"

static const void *channels_from(copy_tile *tile, const char *start, operand run, int64_t at,
                                 int64_t count)
{
    if (!run.dtype)
        return NULL;
    return copy_in(tile, start + at * run.stride[0], run.stride[0], dtype_bytes(run.dtype), count);
}

static void run_row(walk *w)
{
    const call *c = w->call;
    const layer_norm_quant_tiling *t = tiling_of(c);
    const layer_norm_stages *stages = stages_of(c);
    const int64_t columns = t->norm.quant.columns;
    float *v = row_of_v(w);
    const float mean = start_row(c, v, w->at.offset) / (float)columns;
    const float factor = 1 / sqrtf(stages->centre(v, mean, columns) / (float)columns + t->norm.eps);
    copy_tile tiles[2];
    int32_t absmax = 0;
    for (int64_t at = 0, n; at < columns; at += n) {
        n = run_length(is_contiguous(t->weight) && is_contiguous(t->bias), columns - at);
        const affine by = {channels_from(&tiles[0], c->buffers[NORM_WEIGHT], t->weight, at, n),
                           channels_from(&tiles[1], c->buffers[NORM_BIAS], t->bias, at, n)};
        absmax = (int32_t)max64(absmax,
                                stages->weigh(v + at, factor, by, n, x_after(c, w->at.offset, at)));
    }
    if (t->post_norm && columns > 0)
        tk_write_floats(stages->floats, c->buffers[NORM_RESIDUAL] + w->at.offset[QUANT_AT_B],
                        t->norm.residual.dtype, t->norm.residual.stride[0], v, columns);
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

const driver tk_layer_norm_quant_driver = {
    .check = tk_check_row_groups, .run = run, .run_rows = run_rows};
