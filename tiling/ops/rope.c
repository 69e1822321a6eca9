#include "tiling/ops/rope.h"

#include "tiling/shared/scaled_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    (void)raw;
    const view *x = &tensors[TK_ROPE_X], *cosines = &tensors[TK_ROPE_COS],
               *sines = &tensors[TK_ROPE_SIN], *positions = &tensors[TK_ROPE_POSITIONS];
    if (x->rank != 3 || !has_shape(positions, 1, x->shape))
        return FAIL(error, TK_ERROR_SHAPE,
                    "x has shape %s and positions %s, but they must be [tokens, heads, channels] "
                    "and [tokens]",
                    SHAPE_OF(x), SHAPE_OF(positions));
    if (cosines->rank != 2 || !has_shape(sines, 2, cosines->shape) ||
        last_length(cosines) > last_length(x) / 2)
        return FAIL(error, TK_ERROR_SHAPE,
                    "cos has shape %s and sin %s, but both must be [positions, pairs], with at "
                    "most %" PRId64 " pairs",
                    SHAPE_OF(cosines), SHAPE_OF(sines), last_length(x) / 2);
    require(&outputs[TK_ROPE_OUT], x->dtype, 3, x->shape);
    outputs[TK_ROPE_OUT].only_dtype = true;
    return TK_OK;
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const view *x = &tensors[TK_ROPE_X], *cosines = &tensors[TK_ROPE_COS];
    rope_tiling *t = (rope_tiling *)p->tiling;
    *t = (rope_tiling){x->shape[0],
                       x->shape[1],
                       x->shape[2],
                       cosines->shape[1],
                       cosines->shape[0],
                       ((const tk_rope_args *)raw)->interleaved != 0,
                       true};
    for (int i = 0; i <= TK_ROPE_OUT; i++) {
        t->tensors[i] = operand_of(&tensors[i]);
        t->contiguous &=
            i == TK_ROPE_POSITIONS || last_stride(&tensors[i]) == dtype_bytes(tensors[i].dtype);
    }
    p->footprint.bytes_read -= 8 * t->pairs * max64(0, t->positions - t->tokens);
    p->footprint.in_place = (uint32_t)laid_out_alike(x, &tensors[TK_ROPE_OUT]) << TK_ROPE_X;
    t->streaming = streaming_keeps_up(p);
    p->key = ROPE_KEY(x->dtype, t->interleaved);
    set_tuning_shape(p, 3, x->shape);
    return TK_OK;
}

static estimate estimate_tokens(const plan *p)
{
    const rope_tiling *t = (const rope_tiling *)p->tiling;
    const costs *c = p->budget.costs;
    const double vector =
        c->rope.vector + (t->tensors[TK_ROPE_X].dtype == TK_F32 ? 0 : c->rope.halves);
    return (estimate){
        .reason = "a token's heads share its cosines and sines",
        .phases = 1,
        .units = t->tokens,
        .nanoseconds = (double)(t->tokens * t->heads) *
                       ((double)t->channels * 4 / p->budget.vector_bytes * vector + c->rope.head),
    };
}

static const split splits[] = {
    {{"tokens", "a block takes whole tokens"}, "tokens", estimate_tokens, .runs_in = PIECES}};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_rope_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[tokens, heads, channels]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(cos, "[positions, pairs]"), DTYPE(F32), TK_INPUT},
    {ARG(sin, "[positions, pairs]"), DTYPE(F32), TK_INPUT},
    {ARG(positions, "[tokens]"), INDEX_DTYPES, TK_INPUT},
    {ARG(out, "as x"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    {ARG(interleaved, "neighbouring channels are a pair"), TK_FLAG},
};

static const tk_choice pairings[] = {{"halves", 0}, {"neighbours", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"x", ROPE_X_SHIFT, 6, tk_float_choices},
    {"pairs", ROPE_INTERLEAVED_SHIFT, 1, pairings},
};

static const tiling_field tiling_fields[] = {TILING_FIELD(rope_tiling, tokens),
                                             TILING_FIELD(rope_tiling, heads),
                                             TILING_FIELD(rope_tiling, pairs)};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_rope_def = {
    .about = {"rope", "turn pairs of channels by each token's position", sizeof(tk_rope_args)},
    .number = 13,
    OWN_PARTS,
};
