/* layer_norm_quant: the norm makes each row as f32. The rest is the quantiser. */
#include "tiling/ops/layer_norm_quant.h"

#include "tiling/shared/plain_rows.h"
#include "tiling/shared/scaled_rows.h"

static tk_status check_channels(const view *x, const view *v, const char *name, tk_error *error)
{
    if (!present(v) || has_shape(v, 1, &x->shape[x->rank - 1]))
        return TK_OK;
    return FAIL(error, TK_ERROR_SHAPE,
                "x has shape %s and %s %s, but they must be [..., N] and [N]", SHAPE_OF(x), name,
                SHAPE_OF(v));
}

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_layer_norm_quant_args *args = raw;
    const view *x = &tensors[QUANT_X], *weight = &tensors[NORM_WEIGHT], *bias = &tensors[NORM_BIAS];
    TRY(check_has_rows(x, error));
    TRY(check_channels(x, weight, "weight", error));
    TRY(check_channels(x, bias, "bias", error));
    if (present(weight) && present(bias) && weight->dtype != bias->dtype)
        return FAIL(error, TK_ERROR_DTYPE, "bias is %s, but it must be %s, as weight is",
                    dtype_name(bias->dtype), dtype_name(weight->dtype));
    if (args->post_norm && !present(&tensors[NORM_RESIDUAL]))
        return FAIL(error, TK_ERROR_ARGUMENT, "post_norm is set, but there is no residual");
    return tk_infer_norm(tensors, args->eps, ROW_QUANT_CALL(args, last_length(x)), outputs, error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_layer_norm_quant_args *args = raw;
    layer_norm_quant_tiling *t = (layer_norm_quant_tiling *)p->tiling;
    t->weight = row_of(&tensors[NORM_WEIGHT]);
    t->bias = row_of(&tensors[NORM_BIAS]);
    t->post_norm = args->post_norm != 0;
    tk_describe_norm(p, tensors, real_or(args->eps, 1e-5), 2,
                     ROW_QUANT_CALL(args, last_length(&tensors[QUANT_X])));
    const tk_dtype given = t->weight.dtype ? t->weight.dtype : t->bias.dtype;
    p->key |= KEY_FIELD(NORM_WEIGHT_SHIFT, given ? given : TK_F32);
    return TK_OK;
}

#define ARG(member, summary) NAMED(tk_layer_norm_quant_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[..., N]"), FLOAT_DTYPES, TK_INPUT},
    ROW_QUANT_TENSORS(FLOAT_DTYPES),
    {ARG(weight, "[N]"), FLOAT_DTYPES, TK_INPUT, .optional = true},
    {ARG(residual, "[..., N]: x is added to it, and it is normalised"), FLOAT_DTYPES, TK_UPDATED,
     .optional = true},
    {ARG(bias, "[N]"), FLOAT_DTYPES, TK_INPUT, .optional = true},
};

static const tk_attribute_info attributes[] = {
    {ARG(eps, "added to the variance (1e-5)"), TK_NUMBER},
    {ARG(post_norm, "the residual is left normalised"), TK_FLAG},
    ROW_QUANT_MODES,
    ROW_QUANT_SCALE_ATTRIBUTES,
};

static const tk_key_field key_fields[] = {NORM_KEY_FIELDS};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_layer_norm_quant_def = {
    .about = {"layer_norm_quant", "add to a residual, centre, normalise and quantise",
              sizeof(tk_layer_norm_quant_args)},
    .number = 16,
    LIST(tensor),
    LIST(attribute),
    LIST(key_field),
    NORM_LISTS,
    .infer = infer,
    .describe = describe,
};
