#include "tiling/ops/causal_conv.h"

#include "tiling/shared/scaled_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    (void)raw;
    const view *x = &tensors[TK_CAUSAL_CONV_X], *weight = &tensors[TK_CAUSAL_CONV_WEIGHT],
               *bias = &tensors[TK_CAUSAL_CONV_BIAS], *state = &tensors[TK_CAUSAL_CONV_STATE];
    if (x->rank != 2 || weight->rank != 2 || weight->shape[0] != x->shape[1])
        return FAIL(error, TK_ERROR_SHAPE,
                    "x has shape %s and weight %s, but they must be [tokens, channels] and "
                    "[channels, taps]",
                    SHAPE_OF(x), SHAPE_OF(weight));
    const int64_t channels = x->shape[1], taps = weight->shape[1];
    if (taps < 2 || taps > CONV_MAX_TAPS)
        return FAIL(error, TK_ERROR_SHAPE,
                    "weight has %" PRId64 " taps, but it must have from 2 to %d", taps,
                    CONV_MAX_TAPS);
    if (present(bias) && !has_shape(bias, 1, &channels))
        return FAIL(error, TK_ERROR_SHAPE, "bias has shape %s, but it must be [%" PRId64 "]",
                    SHAPE_OF(bias), channels);
    if (state->rank != 3 || state->shape[1] != channels || state->shape[2] != taps - 1)
        return FAIL(error, TK_ERROR_SHAPE,
                    "state has shape %s, but it must be [slots, %" PRId64 ", %" PRId64
                    "]: channels, and taps - 1",
                    SHAPE_OF(state), channels, taps - 1);
    require(&outputs[TK_CAUSAL_CONV_OUT], x->dtype, 2, x->shape);
    return tk_infer_recurrence(state, x->shape[0], error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const view *x = &tensors[TK_CAUSAL_CONV_X];
    causal_conv_tiling *t = (causal_conv_tiling *)p->tiling;
    *t = (causal_conv_tiling){
        .batch = tk_describe_recurrence(p, tensors, TK_CAUSAL_CONV_STATE, x->shape[0]),
        .channels = x->shape[1],
        .taps = tensors[TK_CAUSAL_CONV_WEIGHT].shape[1],
        .silu = ((const tk_causal_conv_args *)raw)->silu != 0,
    };
    for (int i = 0; i < COUNT_OF(t->tensors); i++)
        t->tensors[i] = operand_of(&tensors[i]);
    p->footprint.in_place = (uint32_t)laid_out_alike(x, &tensors[TK_CAUSAL_CONV_OUT])
                            << TK_CAUSAL_CONV_X;
    p->key = KEY_FIELD(CONV_X_SHIFT, x->dtype) | KEY_FIELD(CONV_SILU_SHIFT, t->silu);
    set_tuning_shape(p, 3,
                     (const int64_t[TK_MAX_RANK]){x->shape[0], t->channels, t->batch.sequences});
    return TK_OK;
}

/* Its loops are like combine's. The weights are transposed once, and each state twice. */
static estimate estimate_channels(const plan *p)
{
    const causal_conv_tiling *t = (const causal_conv_tiling *)p->tiling;
    const costs *c = p->budget.costs;
    const double taps = (double)t->taps,
                 token = (taps + 1) * c->combine.vector + c->combine.written_vector +
                         t->silu * c->row_quant.gated_vector,
                 transposes = (1 + 2 * (double)t->batch.sequences) * 3 * taps * c->combine.vector;
    return (estimate){
        .reason = "channels are independent, and any mixture of lengths is then balanced",
        .phases = 1,
        .units = t->batch.tokens > 0 ? ceil_div(t->channels, CONV_UNIT) : 0,
        .nanoseconds = (double)t->channels * 4 / p->budget.vector_bytes *
                       ((double)t->batch.tokens * token + transposes),
    };
}

static void fill_channels(plan *p)
{
    reserve(p, p->workers, sizeof(conv_tile));
}

static const split splits[] = {
    {{"channels", "a block takes some channels of every token"},
     "runs of 64 channels",
     estimate_channels,
     fill_channels,
     .runs_in = PIECES},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_causal_conv_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[tokens, channels]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(weight, "[channels, taps]"), DTYPE(F32), TK_INPUT},
    {ARG(bias, "[channels]"), DTYPE(F32), TK_INPUT, .optional = true},
    {ARG(state, "[slots, channels, taps - 1]"), DTYPE(F32), TK_UPDATED},
    SEQUENCE_TENSORS(ARG),
    {ARG(out, "[tokens, channels]"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    {ARG(silu, "the sum goes through SiLU"), TK_FLAG},
};

static const tk_choice activations[] = {{"none", 0}, {"silu", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"x", CONV_X_SHIFT, 6, tk_float_choices},
    {"activation", CONV_SILU_SHIFT, 1, activations},
};

static const tiling_field tiling_fields[] = {TILING_FIELD(causal_conv_tiling, channels),
                                             TILING_FIELD(causal_conv_tiling, taps)};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_causal_conv_def = {
    .about = {"causal_conv", "convolve each channel with its last few tokens",
              sizeof(tk_causal_conv_args)},
    .number = 21,
    OWN_PARTS,
};
