/* quantize: the quantiser alone. */
#include "tiling/shared/plain_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_quantize_args *args = raw;
    return infer_plain_rows(tensors, PLAIN_ROWS_CALL(args, tensors), outputs, error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_quantize_args *args = raw;
    describe_plain_rows(p, tensors, PLAIN_ROWS_CALL(args, tensors),
                        p->budget.costs->row_quant.vector);
    return TK_OK;
}

#define ARG(member, summary) NAMED(tk_quantize_args, member, summary)

static const tk_tensor_info tensors[] = {{ARG(x, "[..., N]"), FLOAT_DTYPES, TK_INPUT},
                                         ROW_QUANT_TENSORS(0)};
static const tk_attribute_info attributes[] = {ROW_QUANT_MODES, ROW_QUANT_SCALE_ATTRIBUTES};
static const tk_key_field key_fields[] = {ROW_QUANT_KEY_FIELDS(tk_row_quant_out_dtypes)};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_quantize_def = {
    .about = {"quantize", "smooth and quantise rows of activations", sizeof(tk_quantize_args)},
    .number = 7,
    LIST(tensor),
    LIST(attribute),
    LIST(key_field),
    ROW_QUANT_LISTS,
    .infer = infer,
    .describe = describe,
};
