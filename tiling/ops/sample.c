#include "tiling/ops/sample.h"

#include "tiling/shared/scaled_rows.h"

#define ARG(member, summary) NAMED(tk_sample_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(logits, "[rows, V]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(seeds, "[rows] or one element, as are the next six"), INDEX_DTYPES, TK_INPUT},
    {ARG(positions, "which of its seed's numbers a row uses"), INDEX_DTYPES, TK_INPUT},
    {ARG(temperature, "0 takes the largest logit (1)"), DTYPE(F32), TK_INPUT, .optional = true},
    {ARG(top_k, "keeps this many; 0 keeps all"), INDEX_DTYPES, TK_INPUT, .optional = true},
    {ARG(top_p, "keeps this part of the probability"), DTYPE(F32), TK_INPUT, .optional = true},
    {ARG(min_p, "keeps those with this part of the largest probability"), DTYPE(F32), TK_INPUT,
     .optional = true},
    {ARG(choices, "the tokens, if they are chosen already"), INDEX_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(tokens, "[rows]"), INDEX_DTYPES, TK_OUTPUT},
    {ARG(logprobs, "[rows, 1 + top_n]: of the token, and of top_tokens"), DTYPE(F32), TK_OUTPUT,
     .optional = true},
    {ARG(top_tokens, "[rows, top_n]: the likeliest"), INDEX_DTYPES, TK_OUTPUT, .optional = true},
    {ARG(ranks, "[rows]: how many logits are at least the token's"), INDEX_DTYPES, TK_OUTPUT,
     .optional = true},
};

static int64_t top_n_of(const tk_sample_args *args)
{
    return args->top_n.kind == TK_UNSET ? 0 : args->top_n.as.integer;
}

static tk_status infer(const view *given, const void *raw, demand *outputs, tk_error *error)
{
    const tk_sample_args *args = raw;
    const view *logits = &given[TK_SAMPLE_LOGITS];
    if (logits->rank != 2 || logits->shape[1] < 1 || logits->shape[1] > MAX_VOCABULARY)
        return FAIL(error, TK_ERROR_SHAPE,
                    "logits has shape %s, but it must be [rows, V], with V from 1 to 2^24",
                    SHAPE_OF(logits));
    const int64_t rows = logits->shape[0], most = min64(logits->shape[1], MAX_TOP_N);
    for (int i = TK_SAMPLE_SEEDS; i <= TK_SAMPLE_CHOICES; i++)
        if (present(&given[i]) && given[i].elements != 1 && !has_shape(&given[i], 1, &rows))
            return FAIL(error, TK_ERROR_SHAPE,
                        "%s has shape %s, but it must be [%" PRId64 "], or have one element",
                        tensors[i].name, SHAPE_OF(&given[i]), rows);
    if (args->top_n.kind == TK_REAL || top_n_of(args) < 0 || top_n_of(args) > most)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "top_n is %g, but it must be an integer from 0 to %" PRId64,
                    real_or(args->top_n, 0), most);
    require(&outputs[TK_SAMPLE_TOKENS], TK_INT64, 1, &rows);
    require(&outputs[TK_SAMPLE_LOGPROBS], TK_F32, 2, (const int64_t[]){rows, 1 + top_n_of(args)});
    require(&outputs[TK_SAMPLE_TOP_TOKENS], TK_INT64, 2, (const int64_t[]){rows, top_n_of(args)});
    require(&outputs[TK_SAMPLE_RANKS], TK_INT64, 1, &rows);
    for (int i = TK_SAMPLE_LOGPROBS; i <= TK_SAMPLE_RANKS; i++)
        outputs[i].presence = DEMAND_OPTIONAL;
    return TK_OK;
}

static tk_status describe(plan *p, const view *given, const void *raw, tk_error *error)
{
    (void)error;
    const view *logits = &given[TK_SAMPLE_LOGITS];
    sample_tiling *t = (sample_tiling *)p->tiling;
    *t = (sample_tiling){logits->shape[0], logits->shape[1], top_n_of(raw),
                         4 * round_up(logits->shape[1], LIST_PADDING)};
    for (int i = 0; i < COUNT_OF(t->tensors); i++)
        t->tensors[i] = operand_of(&given[i]);
    p->key = KEY_FIELD(SAMPLE_LOGITS_SHIFT, logits->dtype) |
             KEY_FIELD(SAMPLE_LOGPROBS_SHIFT, present(&given[TK_SAMPLE_LOGPROBS]));
    set_tuning_shape(p, 2, (const int64_t[TK_MAX_RANK]){t->rows, t->vocabulary});
    return TK_OK;
}

/* The settings are data, so this assumes a draw. A pass with an exponential is like a gate's. */
static estimate estimate_rows(const plan *p)
{
    const sample_tiling *t = (const sample_tiling *)p->tiling;
    const costs *c = p->budget.costs;
    const double vectors = (double)t->vocabulary * 4 / p->budget.vector_bytes;
    const int exponentials = t->tensors[TK_SAMPLE_LOGPROBS].dtype ? 2 : 1;
    const double vector = c->row_quant.vector + exponentials * c->row_quant.gated_vector;
    return (estimate){
        .reason = "a row stays in one core's cache for all of its passes",
        .phases = 1,
        .units = t->rows,
        .nanoseconds = (double)t->rows * (vectors * vector + c->row_quant.row),
    };
}

static void fill_rows(plan *p)
{
    const sample_tiling *t = (const sample_tiling *)p->tiling;
    reserve(p, t->rows > 0 ? p->workers : 0, 3 * t->list_bytes);
}

static const split splits[] = {
    {{"rows", "a block takes whole rows"}, "rows", estimate_rows, fill_rows, .runs_in = PIECES}};

static const tk_attribute_info attributes[] = {
    {ARG(top_n, "how many of the likeliest tokens to report"), TK_NUMBER},
};

static const tk_choice reports[] = {{"none", 0}, {"reported", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"logits", SAMPLE_LOGITS_SHIFT, 6, tk_float_choices},
    {"logprobs", SAMPLE_LOGPROBS_SHIFT, 1, reports},
};

static const tiling_field tiling_fields[] = {TILING_FIELD(sample_tiling, rows),
                                             TILING_FIELD(sample_tiling, vocabulary),
                                             TILING_FIELD(sample_tiling, top_n)};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_sample_def = {
    .about = {"sample", "draw a token from each row of logits", sizeof(tk_sample_args)},
    .number = 19,
    OWN_PARTS,
};
