/* rms_norm_quant: the norm makes each row as f32. The rest is the quantiser. */
#include "tiling/ops/rms_norm_quant.h"

#include "tiling/shared/operand.h"
#include "tiling/shared/scaled_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_rms_norm_quant_args *args = raw;
    const view *x = &tensors[QUANT_X], *weight = &tensors[TK_RMS_NORM_QUANT_WEIGHT],
               *residual = &tensors[TK_RMS_NORM_QUANT_RESIDUAL];
    if (x->rank == 0 || !has_shape(weight, 1, &x->shape[x->rank - 1]))
        return FAIL(error, TK_ERROR_SHAPE,
                    "x has shape %s and weight %s, but they must be [..., N] and [N]", SHAPE_OF(x),
                    SHAPE_OF(weight));
    if (present(residual) && !has_shape(residual, x->rank, x->shape))
        return FAIL(error, TK_ERROR_SHAPE, "residual has shape %s, but it must be that of x, %s",
                    SHAPE_OF(residual), SHAPE_OF(x));
    TRY(tk_check_number(args->eps, "eps", 0, 1e30, error));
    TRY(tk_check_number(args->weight_offset, "weight_offset", -1e30, 1e30, error));
    return tk_infer_row_quant(tensors, ROW_QUANT_CALL(args, last_length(x)), outputs, error);
}

static float_run run_of(const view *v)
{
    return (float_run){v->dtype, present(v) ? last_stride(v) : 0};
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_rms_norm_quant_args *args = raw;
    const view *x = &tensors[QUANT_X], *residual = &tensors[TK_RMS_NORM_QUANT_RESIDUAL];
    rms_norm_quant_tiling *t = (rms_norm_quant_tiling *)p->tiling;
    t->x = run_of(x);
    t->residual = run_of(residual);
    t->weight = run_of(&tensors[TK_RMS_NORM_QUANT_WEIGHT]);
    t->eps = (float)real_or(args->eps, 1e-6);
    t->weight_offset = (float)real_or(args->weight_offset, 0);
    t->quant.operands[0] = (operand_layout){QUANT_X, 0, 4, 4};
    t->quant.operands[1] = (operand_layout){TK_RMS_NORM_QUANT_RESIDUAL};
    t->quant.alpha = t->quant.limit = 0;
    t->quant.may_join = false;
    t->quant.vector_ns = p->budget.costs->row_quant.normalised_vector;
    t->quant.row_ns = p->budget.costs->row_quant.row + p->budget.costs->row_quant.normalised_row;
    p->footprint.bytes_read += residual->bytes;
    p->footprint.in_place = (uint32_t)laid_out_alike(x, &tensors[QUANT_Y]) << QUANT_X;
    tk_describe_row_quant(p, tensors, ROW_QUANT_CALL(args, last_length(x)));
    p->key |= KEY_FIELD(NORM_WEIGHT_SHIFT, t->weight.dtype) |
              KEY_FIELD(NORM_RESIDUAL_SHIFT, t->residual.dtype);
    return TK_OK;
}

static estimate estimate_rows(const plan *p)
{
    return tk_row_quant_splits[QUANT_ROWS].estimate(p);
}

static void fill_rows(plan *p)
{
    rms_norm_quant_tiling *t = (rms_norm_quant_tiling *)p->tiling;
    tk_row_quant_splits[QUANT_ROWS].fill(p);
    t->v_row_bytes = 4 * round_up(t->quant.columns, max64(SQUARE_SUMS, t->quant.block_size));
    t->v_offset = reserve(p, p->rows > 0 ? p->workers : 0, t->v_row_bytes);
}

static const split splits[] = {
    {{"rows", "a block takes whole rows"}, "rows", estimate_rows, fill_rows, .runs_in = PIECES}};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_rms_norm_quant_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[..., N]"), FLOAT_DTYPES, TK_INPUT},
    ROW_QUANT_TENSORS(FLOAT_DTYPES),
    {ARG(weight, "[N]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(residual, "[..., N]: x is added to it, and it is normalised"), FLOAT_DTYPES, TK_UPDATED,
     .optional = true},
};

static const tk_attribute_info attributes[] = {
    {ARG(eps, "added to the mean square (1e-6)"), TK_NUMBER},
    {ARG(weight_offset, "added to each weight"), TK_NUMBER},
    ROW_QUANT_MODES,
    ROW_QUANT_SCALE_ATTRIBUTES,
};

static const tk_choice residuals[] = {
    {"none", TK_NO_DTYPE}, {"f32", TK_F32}, {"f16", TK_F16}, {"bf16", TK_BF16}, {0}};

static const tk_key_field key_fields[] = {
    ROW_QUANT_KEY_FIELDS(tk_row_quant_or_float_dtypes),
    {"weight", NORM_WEIGHT_SHIFT, 2, tk_float_choices},
    {"residual", NORM_RESIDUAL_SHIFT, 2, residuals},
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_rms_norm_quant_def = {
    .about = {"rms_norm_quant", "add to a residual, normalise and quantise",
              sizeof(tk_rms_norm_quant_args)},
    .number = 12,
    LIST(tensor),
    LIST(attribute),
    LIST(split),
    LIST(key_field),
    .tiling_fields = tk_row_quant_tiling_fields,
    .tiling_field_count = QUANT_TILING_FIELDS,
    .infer = infer,
    .describe = describe,
};
