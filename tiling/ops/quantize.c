/* quantize: the quantiser alone. */
#include "tiling/shared/row_quant.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_quantize_args *args = raw;
    const view *x = &tensors[QUANT_X];
    if (x->rank == 0)
        return FAIL(error, TK_ERROR_SHAPE, "x has shape [], but its rank must be from 1 to %d",
                    TK_MAX_RANK);
    return tk_infer_row_quant(tensors, ROW_QUANT_CALL(args, last_length(x)), outputs, error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_quantize_args *args = raw;
    const view *x = &tensors[QUANT_X];
    row_quant_tiling *t = (row_quant_tiling *)p->tiling;
    t->operands[0] = (operand_layout){QUANT_X, 0, last_stride(x), dtype_bytes(x->dtype)};
    t->operands[1] = (operand_layout){QUANT_X};
    t->alpha = t->limit = 0;
    t->may_join = true;
    t->vector_ns = p->budget.costs->row_quant.vector;
    t->row_ns = p->budget.costs->row_quant.row;
    tk_describe_row_quant(p, tensors, ROW_QUANT_CALL(args, last_length(x)));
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
