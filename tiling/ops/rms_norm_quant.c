/* rms_norm_quant: the norm makes each row as f32. The rest is the quantiser. */
#include "tiling/ops/rms_norm_quant.h"

#include "tiling/shared/scaled_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_rms_norm_quant_args *args = raw;
    const view *x = &tensors[QUANT_X], *weight = &tensors[NORM_WEIGHT];
    if (x->rank == 0 || !has_shape(weight, 1, &x->shape[x->rank - 1]))
        return FAIL(error, TK_ERROR_SHAPE,
                    "x has shape %s and weight %s, but they must be [..., N] and [N]", SHAPE_OF(x),
                    SHAPE_OF(weight));
    TRY(tk_check_number(args->weight_offset, "weight_offset", -1e30, 1e30, error));
    return tk_infer_norm(tensors, args->eps, ROW_QUANT_CALL(args, last_length(x)), outputs, error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_rms_norm_quant_args *args = raw;
    rms_norm_quant_tiling *t = (rms_norm_quant_tiling *)p->tiling;
    t->weight = row_of(&tensors[NORM_WEIGHT]);
    t->weight_offset = (float)real_or(args->weight_offset, 0);
    tk_describe_norm(p, tensors, real_or(args->eps, 1e-6), 1,
                     ROW_QUANT_CALL(args, last_length(&tensors[QUANT_X])));
    p->key |= KEY_FIELD(NORM_WEIGHT_SHIFT, t->weight.dtype);
    return TK_OK;
}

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

static const tk_key_field key_fields[] = {NORM_KEY_FIELDS};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_rms_norm_quant_def = {
    .about = {"rms_norm_quant", "add to a residual, normalise and quantise",
              sizeof(tk_rms_norm_quant_args)},
    .number = 12,
    LIST(tensor),
    LIST(attribute),
    LIST(key_field),
    NORM_LISTS,
    .infer = infer,
    .describe = describe,
};
