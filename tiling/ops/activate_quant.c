/* activate_quant: the quantiser, whose stages read through an activation. */
#include "tilekey/activate_quant.h"

#include "tiling/shared/row_quant.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_activate_quant_args *args = raw;
    const view *x = &tensors[QUANT_X];
    if (x->rank == 0)
        return FAIL(error, TK_ERROR_SHAPE, "x has shape [], but its rank must be from 1 to %d",
                    TK_MAX_RANK);
    return tk_infer_row_quant(tensors, ROW_QUANT_CALL(args, last_length(x)), outputs, error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_activate_quant_args *args = raw;
    const view *x = &tensors[QUANT_X];
    row_quant_tiling *t = (row_quant_tiling *)p->tiling;
    t->operands[0] = (operand_layout){QUANT_X, 0, last_stride(x), dtype_bytes(x->dtype)};
    t->operands[1] = (operand_layout){QUANT_X};
    t->alpha = t->limit = 0;
    t->may_join = true;
    t->vector_ns = p->budget.costs->row_quant.gated_vector;
    t->row_ns = p->budget.costs->row_quant.row;
    tk_describe_row_quant(p, tensors, ROW_QUANT_CALL(args, last_length(x)));
    p->key |= QUANT_KEY(0, 0, args->activation, 0);
    return TK_OK;
}

#define ARG(member, summary) NAMED(tk_activate_quant_args, member, summary)

static const tk_tensor_info tensors[] = {{ARG(x, "[..., N]"), FLOAT_DTYPES, TK_INPUT},
                                         ROW_QUANT_TENSORS(FLOAT_DTYPES)};

static const tk_choice activations[] = {{"silu", TK_SILU},
                                        {"gelu_tanh", TK_GELU_TANH},
                                        {"gelu", TK_GELU},
                                        {"relu", TK_RELU},
                                        {"tanh", TK_TANH},
                                        {"sigmoid", TK_SIGMOID},
                                        {0}};

static const tk_attribute_info attributes[] = {
    {ARG(activation, "the function"), TK_CHOICE, activations},
    ROW_QUANT_MODES,
    ROW_QUANT_SCALE_ATTRIBUTES,
};

static const tk_key_field key_fields[] = {
    ROW_QUANT_KEY_FIELDS(tk_row_quant_or_float_dtypes),
    {"activation", QUANT_GATE_SHIFT, 3, activations},
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_activate_quant_def = {
    .about = {"activate_quant", "activate, smooth and quantise the middle of an MLP with no gate",
              sizeof(tk_activate_quant_args)},
    .number = 17,
    LIST(tensor),
    LIST(attribute),
    LIST(key_field),
    ROW_QUANT_LISTS,
    .infer = infer,
    .describe = describe,
};
