#include "tiling/ops/gated_delta.h"

#include <math.h>

#include "tiling/shared/scaled_rows.h"

static bool is_whole_bands(int64_t channels)
{
    return channels > 0 && channels <= DELTA_MAX_CHANNELS && channels % DELTA_BAND == 0;
}

static tk_status check_heads(const view *q, const view *k, const view *v, tk_error *error)
{
    if (q->rank != 3 || !has_shape(k, 3, q->shape) || v->rank != 3 || v->shape[0] != q->shape[0])
        return FAIL(error, TK_ERROR_SHAPE,
                    "q has shape %s, k %s and v %s, but q and k must be [tokens, key heads, K] and "
                    "v [tokens, heads, V]",
                    SHAPE_OF(q), SHAPE_OF(k), SHAPE_OF(v));
    if (q->shape[1] == 0 || v->shape[1] % q->shape[1] != 0)
        return FAIL(error, TK_ERROR_SHAPE,
                    "v has %" PRId64 " heads, which is not a multiple of k's %" PRId64, v->shape[1],
                    q->shape[1]);
    if (!is_whole_bands(q->shape[2]) || !is_whole_bands(v->shape[2]))
        return FAIL(error, TK_ERROR_SHAPE,
                    "k has %" PRId64 " channels and v %" PRId64
                    ", but each must have a multiple of %d, up to %d",
                    q->shape[2], v->shape[2], DELTA_BAND, DELTA_MAX_CHANNELS);
    return TK_OK;
}

static tk_status check_gates(const view *tensors, tk_error *error)
{
    const view *g = &tensors[TK_GATED_DELTA_G], *beta = &tensors[TK_GATED_DELTA_BETA],
               *scales = &tensors[TK_GATED_DELTA_G_SCALES],
               *biases = &tensors[TK_GATED_DELTA_G_BIASES];
    const int64_t *shape = tensors[TK_GATED_DELTA_V].shape;
    if (!has_shape(g, 2, shape) || !has_shape(beta, 2, shape))
        return FAIL(error, TK_ERROR_SHAPE,
                    "g has shape %s and beta %s, but both must be [tokens, heads]: %s", SHAPE_OF(g),
                    SHAPE_OF(beta), tk_shape_phrase(2, shape).text);
    if (present(scales) != present(biases))
        return FAIL(error, TK_ERROR_ARGUMENT, "g_scales and g_biases must be given together");
    if (present(scales) && (!has_shape(scales, 1, shape + 1) || !has_shape(biases, 1, shape + 1)))
        return FAIL(error, TK_ERROR_SHAPE,
                    "g_scales has shape %s and g_biases %s, but both must be [heads]: [%" PRId64
                    "]",
                    SHAPE_OF(scales), SHAPE_OF(biases), shape[1]);
    return TK_OK;
}

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_gated_delta_args *args = raw;
    const view *k = &tensors[TK_GATED_DELTA_K], *v = &tensors[TK_GATED_DELTA_V],
               *state = &tensors[TK_GATED_DELTA_STATE];
    TRY(check_heads(&tensors[TK_GATED_DELTA_Q], k, v, error));
    TRY(check_gates(tensors, error));
    if (state->rank != 4 || state->shape[1] != v->shape[1] || state->shape[2] != v->shape[2] ||
        state->shape[3] != k->shape[2])
        return FAIL(error, TK_ERROR_SHAPE,
                    "state has shape %s, but it must be [slots, %" PRId64 ", %" PRId64 ", %" PRId64
                    "]: heads, V and K",
                    SHAPE_OF(state), v->shape[1], v->shape[2], k->shape[2]);
    if (state->elements > 0 && last_stride(state) != 4)
        return FAIL(error, TK_ERROR_SHAPE, "state's last dimension must be contiguous");
    const float scale = (float)real_or(args->scale, 1), eps = (float)real_or(args->norm_eps, 0);
    if (!isfinite(scale))
        return FAIL(error, TK_ERROR_ARGUMENT, "scale is %g, but it must be finite", scale);
    if (!isfinite(eps) || eps < 0)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "norm_eps is %g, but it must be finite and not negative", eps);
    require(&outputs[TK_GATED_DELTA_OUT], v->dtype, 3, v->shape);
    return tk_infer_recurrence(state, v->shape[0], error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_gated_delta_args *args = raw;
    const view *k = &tensors[TK_GATED_DELTA_K], *v = &tensors[TK_GATED_DELTA_V];
    gated_delta_tiling *t = (gated_delta_tiling *)p->tiling;
    *t = (gated_delta_tiling){
        .batch = tk_describe_recurrence(p, tensors, TK_GATED_DELTA_STATE, v->shape[0]),
        .heads = v->shape[1],
        .key_heads = k->shape[1],
        .key_channels = k->shape[2],
        .value_channels = v->shape[2],
        .scale = (float)real_or(args->scale, 1 / sqrt((double)k->shape[2])),
        .norm_eps = (float)real_or(args->norm_eps, 0),
        .normalize = args->norm_eps.kind != TK_UNSET,
        .tiled_heads = args->tiled_heads != 0,
        .chunk_bytes = (k->shape[2] + v->shape[2]) * 2 * DELTA_CHUNK * 4,
    };
    for (int i = 0; i < COUNT_OF(t->tensors); i++)
        t->tensors[i] = operand_of(&tensors[i]);
    p->key = KEY_FIELD(DELTA_V_SHIFT, v->dtype) |
             KEY_FIELD(DELTA_GATES_SHIFT, present(&tensors[TK_GATED_DELTA_G_SCALES]));
    set_tuning_shape(
        p, 4,
        (const int64_t[TK_MAX_RANK]){v->shape[0], v->shape[1], v->shape[2], t->batch.sequences});
    return TK_OK;
}

/* Converting one head's q and k, for all the tokens. Those loops are like combine's. */
static double conversion_time(const plan *p)
{
    const gated_delta_tiling *t = (const gated_delta_tiling *)p->tiling;
    const costs *c = p->budget.costs;
    const double vectors = (double)t->key_channels * 4 / p->budget.vector_bytes;
    return 2 * (double)t->batch.tokens * (1 + t->normalize) *
           (vectors * c->combine.vector + c->combine.row);
}

/* A vector of the state takes four multiply-adds for a token, and one more in the sums' trees. */
static estimate estimate_heads(const plan *p)
{
    const gated_delta_tiling *t = (const gated_delta_tiling *)p->tiling;
    const double vectors =
        (double)(t->key_channels * t->value_channels) * 4 / p->budget.vector_bytes;
    const double products = 5 * (double)t->batch.tokens + 2 * (double)t->batch.sequences;
    return (estimate){
        .reason = "a head's rows share its queries and keys",
        .phases = 1,
        .units = t->batch.tokens > 0 ? t->heads : 0,
        .nanoseconds = (double)t->heads * (vectors * products * p->budget.costs->attention.product +
                                           2 * conversion_time(p)),
    };
}

static estimate estimate_bands(const plan *p)
{
    estimate e = estimate_heads(p);
    e.reason = "the rows of a state are independent, so few heads can fill many threads";
    e.units *= ((const gated_delta_tiling *)p->tiling)->value_channels / DELTA_BAND;
    e.shared_nanoseconds = e.piece_nanoseconds = conversion_time(p);
    return e;
}

static void fill(plan *p)
{
    reserve(p, p->workers, ((const gated_delta_tiling *)p->tiling)->chunk_bytes);
}

/* Either way a block takes its part of every sequence, so any mixture of lengths is balanced. */
static const split splits[] = {
    [DELTA_HEADS] =
        {{"heads", "a block takes whole heads"}, "heads", estimate_heads, fill, .runs_in = PIECES},
    [DELTA_BANDS] = {{"bands", "a block takes bands of 16 rows of the heads' states"},
                     "bands",
                     estimate_bands,
                     fill,
                     .runs_in = PIECES},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_gated_delta_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(q, "[tokens, key heads, K]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(k, "[tokens, key heads, K]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(v, "[tokens, heads, V]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(g, "[tokens, heads]: the logarithm of the decay"), FLOAT_DTYPES, TK_INPUT},
    {ARG(beta, "[tokens, heads]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(state, "[slots, heads, V, K]"), DTYPE(F32), TK_UPDATED},
    SEQUENCE_TENSORS(ARG),
    {ARG(g_scales, "[heads]: g and beta are projections"), DTYPE(F32), TK_INPUT, .optional = true},
    {ARG(g_biases, "[heads]"), DTYPE(F32), TK_INPUT, .optional = true},
    {ARG(out, "[tokens, heads, V]"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    {ARG(scale, "of the output (1 / sqrt(K))"), TK_NUMBER},
    {ARG(norm_eps, "q and k are normalised, with this under the root"), TK_NUMBER},
    {ARG(tiled_heads, "head h reads key head h mod key heads"), TK_FLAG},
};

static const tk_choice gate_forms[] = {{"ready", 0}, {"projections", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"v", DELTA_V_SHIFT, 6, tk_float_choices},
    {"gates", DELTA_GATES_SHIFT, 1, gate_forms},
};

static const tiling_field tiling_fields[] = {TILING_FIELD(gated_delta_tiling, heads),
                                             TILING_FIELD(gated_delta_tiling, key_channels),
                                             TILING_FIELD(gated_delta_tiling, value_channels)};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_gated_delta_def = {
    .about = {"gated_delta", "linear attention by the gated delta rule",
              sizeof(tk_gated_delta_args)},
    .number = 20,
    OWN_PARTS,
};
