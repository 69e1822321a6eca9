/* gated_delta's driver. */
#include <string.h>

#include "kernels/gated_delta/gated_delta_stages.h"
#include "kernels/shared/index.h"
#include "kernels/shared/recurrence.h"
#include "kernels/vector/prefetch.h"

static char *place_of(const call *c, int tensor, int64_t token, int64_t head, int64_t channel)
{
    const operand *o = &((const gated_delta_tiling *)tiling_of(c))->tensors[tensor];
    return c->buffers[tensor] + offset_at(o, token, head) + channel * o->stride[2];
}

/* Reads a row for each token. The next chunk's are too far apart for the hardware to foresee. */
static void read_rows(const call *c, float *to, int tensor, range tokens, int64_t head,
                      range channels)
{
    const operand *o = &((const gated_delta_tiling *)tiling_of(c))->tensors[tensor];
    const gated_delta_stages *stages = stages_of(c);
    const int64_t count = channels.end - channels.first;
    for (int64_t i = tokens.first; i < tokens.end; i++, to += count) {
        const char *row = place_of(c, tensor, i, head, channels.first);
        tk_read_floats(stages->floats, to, row, o->dtype, o->stride[2], count);
        if (tokens.end - tokens.first == DELTA_CHUNK)
            prefetch_span(TO_L2, row, DELTA_CHUNK * o->stride[0], count * dtype_bytes(o->dtype));
    }
}

static void read_gates(const call *c, delta_chunk *chunk, int64_t token, int64_t head)
{
    const gated_delta_tiling *t = tiling_of(c);
    const gated_delta_stages *stages = stages_of(c);
    for (int i = TK_GATED_DELTA_G; i <= TK_GATED_DELTA_BETA; i++) {
        float *to =
            memset(i == TK_GATED_DELTA_G ? chunk->decay : chunk->beta, 0, sizeof chunk->beta);
        tk_read_floats(stages->floats, to, place_of(c, i, token, head, 0), t->tensors[i].dtype,
                       t->tensors[i].stride[0], chunk->tokens);
    }
    if (t->tensors[TK_GATED_DELTA_G_SCALES].dtype)
        stages->activate_gates(chunk,
                               *(const float *)place_of(c, TK_GATED_DELTA_G_SCALES, head, 0, 0),
                               *(const float *)place_of(c, TK_GATED_DELTA_G_BIASES, head, 0, 0));
    stages->exponentiate(chunk);
}

/* Some rows of one head's state, through all the tokens of a sequence. */
static void run_head(const call *c, float *scratch, const slot_run *s, int64_t head, range rows)
{
    const gated_delta_tiling *t = tiling_of(c);
    const gated_delta_stages *stages = stages_of(c);
    const operand *state = &t->tensors[TK_GATED_DELTA_STATE],
                  *out = &t->tensors[TK_GATED_DELTA_OUT];
    const int64_t width = t->key_channels, height = rows.end - rows.first,
                  key_head =
                      t->tiled_heads ? head % t->key_heads : head / (t->heads / t->key_heads);
    delta_chunk chunk = {.width = width, .height = height, .q = scratch, .scale = t->scale};
    chunk.k = chunk.q + DELTA_CHUNK * width;
    chunk.v = chunk.k + DELTA_CHUNK * width;
    chunk.out = chunk.v + DELTA_CHUNK * height;

    char *first_row = s->state + head * state->stride[1] + rows.first * state->stride[2];
    for (int64_t i = 0; s->fresh && i < height; i++)
        memset(first_row + i * state->stride[2], 0, (size_t)width * 4);
    for (int64_t token = s->tokens.first; token < s->tokens.end; token += DELTA_CHUNK) {
        const range tokens = {token, min64(token + DELTA_CHUNK, s->tokens.end)};
        chunk.tokens = tokens.end - token;
        read_rows(c, chunk.q, TK_GATED_DELTA_Q, tokens, key_head, (range){0, width});
        read_rows(c, chunk.k, TK_GATED_DELTA_K, tokens, key_head, (range){0, width});
        read_rows(c, chunk.v, TK_GATED_DELTA_V, tokens, head, rows);
        for (int64_t i = 0; t->normalize && i < chunk.tokens; i++) {
            stages->normalize(chunk.q + i * width, width, t->norm_eps);
            stages->normalize(chunk.k + i * width, width, t->norm_eps);
        }
        read_gates(c, &chunk, token, head);
        stages->advance(&chunk, first_row, state->stride[2]);
        for (int64_t i = 0; i < chunk.tokens; i++)
            tk_write_floats(stages->floats,
                            place_of(c, TK_GATED_DELTA_OUT, token + i, head, rows.first),
                            out->dtype, out->stride[2], chunk.out + i * height, height);
    }
}

static void run(const call *c, const task *k)
{
    const gated_delta_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    const int64_t height = t->value_channels,
                  unit = c->plan->split == DELTA_HEADS ? height : DELTA_BAND,
                  end = share.end * unit;
    if (share.first == share.end)
        return;
    float *scratch = (float *)(c->workspace + k->worker * t->chunk_bytes);
    for (slot_run s = {0}; tk_next_slot_run(c, &t->batch, &s);)
        for (int64_t row = share.first * unit, count; row < end; row += count) {
            count = min64(end - row, height - row % height);
            run_head(c, scratch, &s, row / height, (range){row % height, row % height + count});
        }
}

static tk_status check(call *c, tk_error *error)
{
    return tk_check_recurrence(c, &((const gated_delta_tiling *)tiling_of(c))->batch, error);
}

const driver tk_gated_delta_driver = {.check = check, .run = run};
