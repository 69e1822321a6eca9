#include "tiling/ops/pool.h"

#include "tiling/shared/scaled_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_pool_args *args = raw;
    const view *x = &tensors[TK_POOL_X], *lengths = &tensors[TK_POOL_LENGTHS];
    if (x->rank != 2)
        return FAIL(error, TK_ERROR_SHAPE, "x has shape %s, but it must be [tokens, N]",
                    SHAPE_OF(x));
    if (present(lengths) && lengths->rank != 1)
        return FAIL(error, TK_ERROR_SHAPE, "lengths has shape %s, but it must be [sequences]",
                    SHAPE_OF(lengths));
    if (args->skip.kind != TK_UNSET && (args->skip.kind != TK_INTEGER || args->skip.as.integer < 0))
        return FAIL(error, TK_ERROR_ARGUMENT, "skip is %g, but it must be an integer from 0 up",
                    real_or(args->skip, 0));
    require(&outputs[TK_POOL_OUT], x->dtype, 2,
            (const int64_t[]){(present(lengths) ? lengths : x)->shape[0], x->shape[1]});
    return TK_OK;
}

static bool takes_one_row(const pool_tiling *t)
{
    return t->mode == TK_POOL_FIRST || t->mode == TK_POOL_LAST;
}

static int64_t rows_read(const pool_tiling *t)
{
    return takes_one_row(t) ? min64(t->sequences, t->tokens) : t->tokens;
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_pool_args *args = raw;
    const view *x = &tensors[TK_POOL_X];
    pool_tiling *t = (pool_tiling *)p->tiling;
    *t = (pool_tiling){
        .tokens = x->shape[0],
        .sequences = tensors[TK_POOL_OUT].shape[0],
        .columns = x->shape[1],
        .skip = args->skip.kind == TK_UNSET ? 0 : args->skip.as.integer,
        .mode = (tk_pooling)args->mode,
        .normalize = args->normalize != 0,
    };
    for (int i = 0; i < COUNT_OF(t->tensors); i++)
        t->tensors[i] = operand_of(&tensors[i]);
    p->footprint.bytes_read -= (t->tokens - rows_read(t)) * t->columns * dtype_bytes(x->dtype);
    p->key = KEY_FIELD(POOL_X_SHIFT, x->dtype) | KEY_FIELD(POOL_MODE_SHIFT, t->mode);
    set_tuning_shape(p, 3, (const int64_t[TK_MAX_RANK]){t->tokens, t->columns, t->sequences});
    return TK_OK;
}

/* Its loops are like combine's, and have the same costs. */
static estimate estimate_sequences(const plan *p)
{
    const pool_tiling *t = (const pool_tiling *)p->tiling;
    const costs *c = p->budget.costs;
    const double vectors = (double)t->columns * 4 / p->budget.vector_bytes;
    return (estimate){
        .reason = "a sequence's rows are added in order",
        .phases = 1,
        .units = t->sequences,
        .nanoseconds =
            (double)rows_read(t) * (vectors * c->combine.vector + c->combine.row) +
            (double)t->sequences * vectors * c->combine.written_vector * (2 + t->normalize),
    };
}

static void fill_sequences(plan *p)
{
    pool_tiling *t = (pool_tiling *)p->tiling;
    t->row_bytes = t->sequences > 0 ? 4 * round_up(t->columns, POOL_PADDING) : 0;
    reserve(p, p->workers, t->row_bytes);
}

static const split splits[] = {
    {{"sequences", "a block takes whole sequences"},
     "sequences",
     estimate_sequences,
     fill_sequences,
     .runs_in = PIECES},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_pool_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[tokens, N]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(lengths, "[sequences]: the tokens of each (1)"), INDEX_DTYPES, TK_INPUT, .optional = true},
    {ARG(out, "[sequences, N]"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_choice modes[] = {
    {"mean", TK_POOL_MEAN},
    {"first", TK_POOL_FIRST},
    {"last", TK_POOL_LAST},
    {"max", TK_POOL_MAX},
    {"mean_sqrt", TK_POOL_MEAN_SQRT},
    {"weighted_mean", TK_POOL_WEIGHTED_MEAN},
    {0},
};

static const tk_attribute_info attributes[] = {
    {ARG(mode, "how rows become one"), TK_CHOICE, modes},
    {ARG(normalize, "each vector is divided by its length"), TK_FLAG},
    {ARG(skip, "positions left out at the start of each sequence"), TK_NUMBER},
};

static const tk_key_field key_fields[] = {
    {"x", POOL_X_SHIFT, 6, tk_float_choices},
    {"mode", POOL_MODE_SHIFT, 3, modes},
};

static const tiling_field tiling_fields[] = {TILING_FIELD(pool_tiling, tokens),
                                             TILING_FIELD(pool_tiling, sequences),
                                             TILING_FIELD(pool_tiling, columns)};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_pool_def = {
    .about = {"pool", "make one vector from the rows of each sequence", sizeof(tk_pool_args)},
    .number = 18,
    OWN_PARTS,
};
