#include "tiling/ops/combine.h"

#include "tiling/shared/scaled_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    (void)raw;
    const view *y = &tensors[TK_COMBINE_Y], *weights = &tensors[TK_COMBINE_WEIGHTS],
               *places = &tensors[TK_COMBINE_PLACES];
    if (y->rank != 2)
        return FAIL(error, TK_ERROR_SHAPE, "y has shape %s, but it must be [rows, N]", SHAPE_OF(y));
    if (weights->rank != 2 || !has_shape(places, 2, weights->shape))
        return FAIL(error, TK_ERROR_SHAPE,
                    "weights has shape %s and places %s, but both must be [tokens, top_k]",
                    SHAPE_OF(weights), SHAPE_OF(places));
    require(&outputs[TK_COMBINE_OUT], y->dtype, 2,
            (const int64_t[]){weights->shape[0], y->shape[1]});
    return TK_OK;
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)raw, (void)error;
    const view *y = &tensors[TK_COMBINE_Y], *weights = &tensors[TK_COMBINE_WEIGHTS];
    combine_tiling *t = (combine_tiling *)p->tiling;
    *t = (combine_tiling){weights->shape[0], weights->shape[1], y->shape[0], y->shape[1]};
    for (int i = 0; i < COUNT_OF(t->tensors); i++)
        t->tensors[i] = operand_of(&tensors[i]);
    p->footprint.bytes_read -=
        max64(0, t->rows - weights->elements) * t->columns * dtype_bytes(y->dtype);
    p->key = KEY_FIELD(COMBINE_Y_SHIFT, y->dtype) |
             KEY_FIELD(COMBINE_OUT_SHIFT, tensors[TK_COMBINE_OUT].dtype);
    set_tuning_shape(p, 3, (const int64_t[TK_MAX_RANK]){t->tokens, t->top_k, t->columns});
    return TK_OK;
}

static estimate estimate_tokens(const plan *p)
{
    const combine_tiling *t = (const combine_tiling *)p->tiling;
    const costs *c = p->budget.costs;
    const double vectors = (double)t->columns * 4 / p->budget.vector_bytes;
    const double vector =
        c->combine.vector + (t->tensors[TK_COMBINE_Y].dtype == TK_F32 ? 0 : c->combine.halves);
    return (estimate){
        .reason = "each row is read from end to end",
        .phases = 1,
        .units = t->tokens,
        .nanoseconds = (double)t->tokens * ((double)t->top_k * (vectors * vector + c->combine.row) +
                                            vectors * c->combine.written_vector),
    };
}

static estimate estimate_columns(const plan *p)
{
    const combine_tiling *t = (const combine_tiling *)p->tiling;
    return (estimate){
        .reason = "threads share each row, so that a few tokens keep them all busy",
        .phases = 1,
        .units = ceil_div(t->columns, COMBINE_STRIP),
        .nanoseconds = estimate_tokens(p).nanoseconds,
        .shared_nanoseconds =
            (double)(t->tokens * t->top_k) * p->budget.costs->scaled_rows.restart * 2,
    };
}

static const split splits[] = {
    [COMBINE_TOKENS] = {{"tokens", "a block takes whole tokens"},
                        "tokens",
                        estimate_tokens,
                        .runs_in = PIECES},
    [COMBINE_COLUMNS] = {{"columns", "blocks share each row, for a few long rows"},
                         "strips of 64 columns",
                         estimate_columns},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_combine_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(y, "[rows, N]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(weights, "[tokens, top_k]"), DTYPE(F32), TK_INPUT},
    {ARG(places, "[tokens, top_k]: rows of y"), INDEX_DTYPES, TK_INPUT},
    {ARG(out, "[tokens, N]"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_key_field key_fields[] = {
    {"y", COMBINE_Y_SHIFT, 6, tk_float_choices},
    {"out", COMBINE_OUT_SHIFT, 6, tk_float_choices},
};

static const tiling_field tiling_fields[] = {TILING_FIELD(combine_tiling, tokens),
                                             TILING_FIELD(combine_tiling, top_k),
                                             TILING_FIELD(combine_tiling, columns)};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_combine_def = {
    .about = {"combine", "add the weighted rows that each token's experts made",
              sizeof(tk_combine_args)},
    .number = 15,
    LIST(tensor),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = infer,
    .describe = describe,
};
