/* activate_quant: the quantiser, whose stages read through an activation. */
#include "tilekey/activate_quant.h"

#include "tiling/shared/plain_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_activate_quant_args *args = raw;
    return infer_plain_rows(tensors, PLAIN_ROWS_CALL(args, tensors), outputs, error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_activate_quant_args *args = raw;
    describe_plain_rows(p, tensors, PLAIN_ROWS_CALL(args, tensors),
                        p->budget.costs->row_quant.gated_vector);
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
