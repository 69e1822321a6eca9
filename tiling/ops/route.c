#include "tiling/ops/route.h"

#include "tiling/shared/scaled_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_scalar top_k = ((const tk_route_args *)raw)->top_k;
    const view *logits = &tensors[TK_ROUTE_LOGITS], *choices = &tensors[TK_ROUTE_CHOICES];
    if (logits->rank != 2 || last_length(logits) > MAX_EXPERTS)
        return FAIL(
            error, TK_ERROR_SHAPE,
            "logits has shape %s, but it must be [tokens, experts], with at most %d experts",
            SHAPE_OF(logits), MAX_EXPERTS);
    if (top_k.kind != TK_INTEGER || top_k.as.integer < 1 || top_k.as.integer > last_length(logits))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "top_k is %g, but it must be an integer from 1 to the %" PRId64 " experts",
                    real_or(top_k, 0), last_length(logits));
    const int64_t shape[] = {logits->shape[0], top_k.as.integer}, rows = shape[0] * shape[1];
    if (rows > INT32_MAX)
        return FAIL(error, TK_ERROR_SIZE,
                    "there are %" PRId64 " choices in all, but there must be under 2^31", rows);
    if (present(choices) && !has_shape(choices, 2, shape))
        return FAIL(error, TK_ERROR_SHAPE,
                    "choices has shape %s, but it must be [tokens, top_k], %s", SHAPE_OF(choices),
                    tk_shape_phrase(2, shape).text);
    require(&outputs[TK_ROUTE_WEIGHTS], TK_F32, 2, shape);
    require(&outputs[TK_ROUTE_EXPERTS], TK_INT64, 2, shape);
    require(&outputs[TK_ROUTE_PLACES], TK_INT64, 2, shape);
    require(&outputs[TK_ROUTE_ROWS], TK_INT64, 1, &rows);
    require(&outputs[TK_ROUTE_GROUP_INDEX], TK_INT64, 1, logits->shape + 1);
    return TK_OK;
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_route_args *args = raw;
    const view *logits = &tensors[TK_ROUTE_LOGITS];
    route_tiling *t = (route_tiling *)p->tiling;
    *t = (route_tiling){logits->shape[0], logits->shape[1], args->top_k.as.integer,
                        round_up(4 * logits->shape[1], CACHE_LINE), args->softmax_over_all != 0};
    for (int i = 0; i < COUNT_OF(t->tensors); i++)
        t->tensors[i] = operand_of(&tensors[i]);
    p->key = KEY_FIELD(ROUTE_LOGITS_SHIFT, logits->dtype) |
             KEY_FIELD(ROUTE_OVER_ALL_SHIFT, t->over_all) |
             KEY_FIELD(ROUTE_GIVEN_SHIFT, present(&tensors[TK_ROUTE_CHOICES]));
    set_tuning_shape(p, 3, (const int64_t[TK_MAX_RANK]){t->tokens, t->experts, t->top_k});
    return TK_OK;
}

static estimate estimate_tokens(const plan *p)
{
    const route_tiling *t = (const route_tiling *)p->tiling;
    const double vectors = (double)t->experts * 4 / p->budget.vector_bytes;
    return (estimate){
        .reason = "blocks choose and count apart, and then each knows its places",
        .phases = 2,
        .units = t->tokens,
        .nanoseconds = (double)(t->tokens * t->top_k) *
                       (vectors * p->budget.costs->route.vector + p->budget.costs->route.choice),
    };
}

static void fill_tokens(plan *p)
{
    reserve(p, p->blocks, ((const route_tiling *)p->tiling)->count_bytes);
}

static const split splits[] = {
    {{"tokens", "a block takes whole tokens"}, "tokens", estimate_tokens, fill_tokens}};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_route_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(logits, "[tokens, experts]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(choices, "[tokens, top_k], if they are made already"), INDEX_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(weights, "[tokens, top_k]"), DTYPE(F32), TK_OUTPUT},
    {ARG(experts, "[tokens, top_k]"), INDEX_DTYPES, TK_OUTPUT},
    {ARG(places, "[tokens, top_k]: where in rows each choice went"), INDEX_DTYPES, TK_OUTPUT},
    {ARG(rows, "the tokens, in order of expert"), INDEX_DTYPES, TK_OUTPUT},
    {ARG(group_index, "running totals of the experts' rows"), INDEX_DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    {ARG(top_k, "the experts for each token"), TK_NUMBER},
    {ARG(softmax_over_all, "weights are not renormalised over the chosen"), TK_FLAG},
};

static const tk_choice softmaxes[] = {{"chosen", 0}, {"all", 1}, {0}};
static const tk_choice choosers[] = {{"largest", 0}, {"given", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"logits", ROUTE_LOGITS_SHIFT, 6, tk_float_choices},
    {"softmax", ROUTE_OVER_ALL_SHIFT, 1, softmaxes},
    {"choices", ROUTE_GIVEN_SHIFT, 1, choosers},
};

static const tiling_field tiling_fields[] = {TILING_FIELD(route_tiling, tokens),
                                             TILING_FIELD(route_tiling, experts),
                                             TILING_FIELD(route_tiling, top_k)};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_route_def = {
    .about = {"route", "choose each token's experts, and list the tokens by expert",
              sizeof(tk_route_args)},
    .number = 14,
    OWN_PARTS,
};
