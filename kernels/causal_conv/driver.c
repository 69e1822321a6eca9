/* causal_conv's driver. */
#include <string.h>

#include "kernels/causal_conv/causal_conv_stages.h"
#include "kernels/shared/index.h"
#include "kernels/shared/recurrence.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/vector/prefetch.h"

enum { PREFETCH_TOKENS = 2 };

/* In these, a grid has a row for each channel, of `taps` elements. */
static bool is_shuffled(grid g, int64_t taps, int64_t count)
{
    return taps <= CONV_SHUFFLED_TAPS && g.stride == 4 && g.row_stride == 4 * taps &&
           count % CONV_UNIT == 0;
}

static void read_taps(const causal_conv_stages *stages, float *const *rows, grid from, int64_t taps,
                      int64_t count)
{
    if (is_shuffled(from, taps, count))
        stages->split_taps(rows, from.start, taps, count);
    else
        for (int64_t j = 0; j < taps; j++)
            tk_read_floats(stages->floats, rows[j], from.start + j * from.stride, TK_F32,
                           from.row_stride, count);
}

static void write_taps(const causal_conv_stages *stages, grid to, float *const *rows, int64_t taps,
                       int64_t count)
{
    if (is_shuffled(to, taps, count))
        stages->join_taps(to.start, rows, taps, count);
    else
        for (int64_t j = 0; j < taps; j++)
            tk_write_floats(stages->floats, to.start + j * to.stride, TK_F32, to.row_stride,
                            rows[j], count);
}

static void run_sequence(const call *c, conv_tile *tile, const slot_run *s, int64_t channel,
                         int64_t count)
{
    const causal_conv_tiling *t = tiling_of(c);
    const causal_conv_stages *stages = stages_of(c);
    const operand *x = &t->tensors[TK_CAUSAL_CONV_X], *out = &t->tensors[TK_CAUSAL_CONV_OUT];
    const int64_t kept = t->taps - 1, *strides = t->tensors[TK_CAUSAL_CONV_STATE].stride;
    const grid state = {s->state + channel * strides[1], strides[1], strides[2]};
    float *ring[2 * CONV_MAX_TAPS] = {0}, **rows = ring;
    for (int j = 0, row = 0; j < COUNT_OF(ring); j++, row = row == kept ? 0 : row + 1)
        ring[j] = tile->inputs[row];
    if (s->fresh)
        memset(tile->inputs, 0, (size_t)kept * sizeof *tile->inputs);
    else
        read_taps(stages, rows, state, kept, count);

    for (int64_t token = s->tokens.first; token < s->tokens.end; token++) {
        const char *from = c->buffers[TK_CAUSAL_CONV_X] + offset_at(x, token, channel);
        char *to = c->buffers[TK_CAUSAL_CONV_OUT] + offset_at(out, token, channel);
        tk_read_floats(stages->floats, rows[kept], from, x->dtype, x->stride[1], count);
        if (token + PREFETCH_TOKENS < t->batch.tokens) {
            prefetch_span(TO_L2, from, PREFETCH_TOKENS * x->stride[0],
                          count * dtype_bytes(x->dtype));
            prefetch_span(TO_L2, to, PREFETCH_TOKENS * out->stride[0],
                          count * dtype_bytes(out->dtype));
        }
        stages->convolve(tile, rows, t->taps, count);
        tk_write_floats(stages->floats, to, out->dtype, out->stride[1], tile->out, count);
        rows = rows == ring + kept ? ring : rows + 1;
    }
    write_taps(stages, state, rows, kept, count);
}

static void run_tile(const call *c, conv_tile *tile, int64_t channel, int64_t count)
{
    const causal_conv_tiling *t = tiling_of(c);
    const causal_conv_stages *stages = stages_of(c);
    const operand *weight = &t->tensors[TK_CAUSAL_CONV_WEIGHT],
                  *bias = &t->tensors[TK_CAUSAL_CONV_BIAS];
    float *weights[CONV_MAX_TAPS];
    for (int j = 0; j < CONV_MAX_TAPS; j++)
        weights[j] = tile->weights[j];
    if (count % CONV_UNIT)
        memset(tile, 0, sizeof *tile);
    read_taps(stages, weights,
              (grid){c->buffers[TK_CAUSAL_CONV_WEIGHT] + offset_at(weight, channel, 0),
                     weight->stride[0], weight->stride[1]},
              t->taps, count);
    if (bias->dtype)
        tk_read_floats(stages->floats, tile->bias,
                       c->buffers[TK_CAUSAL_CONV_BIAS] + offset_at(bias, channel, 0), TK_F32,
                       bias->stride[0], count);
    else
        memset(tile->bias, 0, sizeof tile->bias);
    for (slot_run s = {0}; tk_next_slot_run(c, &t->batch, &s);)
        run_sequence(c, tile, &s, channel, count);
}

static void run(const call *c, const task *k)
{
    const causal_conv_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    const int64_t end = min64(share.end * CONV_UNIT, t->channels);
    for (int64_t channel = share.first * CONV_UNIT; channel < end; channel += CONV_TILE)
        run_tile(c, (conv_tile *)c->workspace + k->worker, channel,
                 min64(CONV_TILE, end - channel));
}

static tk_status check(call *c, tk_error *error)
{
    return tk_check_recurrence(c, &((const causal_conv_tiling *)tiling_of(c))->batch, error);
}

const driver tk_causal_conv_driver = {.check = check, .run = run};
