/* swiglu_quant: where the gate finds its operands. The rest is the quantiser. */
#include <math.h>

#include "tiling/shared/row_quant.h"

static int64_t columns_of(const view *tensors)
{
    return last_length(&tensors[QUANT_X]) / (present(&tensors[QUANT_UP]) ? 1 : 2);
}

static tk_status check_up(const view *x, const view *up, const tk_swiglu_quant_args *args,
                          tk_error *error)
{
    if (args->interleaved)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "up is given, but interleaved says that x has both operands");
    if (up->dtype != x->dtype)
        return FAIL(error, TK_ERROR_DTYPE, "up is %s, but it must be %s, as x is",
                    dtype_name(up->dtype), dtype_name(x->dtype));
    if (x->rank == 0 || !has_shape(up, x->rank, x->shape))
        return FAIL(error, TK_ERROR_SHAPE,
                    "x has shape %s and up %s, but they must have the same, of rank 1 or more",
                    SHAPE_OF(x), SHAPE_OF(up));
    return TK_OK;
}

static tk_status check_gate(const tk_swiglu_quant_args *args, tk_error *error)
{
    if (args->alpha.kind == TK_UNSET && args->limit.kind == TK_UNSET)
        return TK_OK;
    if (args->gate != TK_CLAMPED)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is set, but only the gate \"clamped\" takes it",
                    args->alpha.kind != TK_UNSET ? "alpha" : "limit");
    TRY(tk_check_number(args->alpha, "alpha", 1e-6, 1e6, error));
    return tk_check_number(args->limit, "limit", 1e-6, INFINITY, error);
}

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_swiglu_quant_args *args = raw;
    const view *x = &tensors[QUANT_X], *up = &tensors[QUANT_UP];
    if (present(up))
        TRY(check_up(x, up, args, error));
    else if (x->rank == 0 || last_length(x) % 2 != 0)
        return FAIL(error, TK_ERROR_SHAPE,
                    "x has shape %s, but it needs an even last dimension, for its two halves",
                    SHAPE_OF(x));
    TRY(check_gate(args, error));
    return tk_infer_row_quant(tensors, ROW_QUANT_CALL(args, columns_of(tensors)), outputs, error);
}

/* Halves, a tensor of its own and every other element are all just views. `second` is b's side. */
static inline operand_layout operand_at(const view *tensors, const tk_swiglu_quant_args *args,
                                        bool second)
{
    const view *x = &tensors[QUANT_X], *up = &tensors[QUANT_UP];
    const int64_t stride = last_stride(x), size = dtype_bytes(x->dtype);
    if (args->interleaved)
        return (operand_layout){QUANT_X, second * stride, 2 * stride, size};
    if (second && present(up))
        return (operand_layout){QUANT_UP, 0, last_stride(up), size};
    return (operand_layout){QUANT_X, second * columns_of(tensors) * stride, stride, size};
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_swiglu_quant_args *args = raw;
    const int64_t size = dtype_bytes(tensors[QUANT_X].dtype);
    row_quant_tiling *t = (row_quant_tiling *)p->tiling;

    /* Contiguous pairs of a and b have stages that part them in registers. */
    const bool paired =
        args->interleaved && !args->activate_right && last_stride(&tensors[QUANT_X]) == size;
    t->operands[0] = paired ? (operand_layout){QUANT_X, 0, 2 * size, 2 * size}
                            : operand_at(tensors, args, args->activate_right != 0);
    t->operands[1] =
        paired ? (operand_layout){QUANT_X} : operand_at(tensors, args, !args->activate_right);
    t->alpha = (float)real_or(args->alpha, 1.702);
    t->limit = (float)real_or(args->limit, 7);
    t->may_join = true;
    t->vector_ns = p->budget.costs->row_quant.gated_vector;
    t->row_ns = p->budget.costs->row_quant.row;
    tk_describe_row_quant(p, tensors, ROW_QUANT_CALL(args, columns_of(tensors)));
    p->key |= QUANT_KEY(0, 0, args->gate, paired);
    return TK_OK;
}

#define ARG(member, summary) NAMED(tk_swiglu_quant_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[..., 2N]: the gate's input and the other factor"), FLOAT_DTYPES, TK_INPUT},
    ROW_QUANT_TENSORS(FLOAT_DTYPES),
    {ARG(up, "[..., N]: the other factor, if x is [..., N] too"), FLOAT_DTYPES, TK_INPUT,
     .optional = true},
};

static const tk_choice gates[] = {{"silu", TK_SILU},       {"gelu_tanh", TK_GELU_TANH},
                                  {"clamped", TK_CLAMPED}, {"gelu", TK_GELU},
                                  {"sigmoid", TK_SIGMOID}, {0}};

static const tk_attribute_info attributes[] = {
    ROW_QUANT_MODES,
    {ARG(activate_right, "the gate takes the second operand"), TK_FLAG},
    ROW_QUANT_SCALE_ATTRIBUTES,
    {ARG(interleaved, "the two operands alternate in x"), TK_FLAG},
    {ARG(gate, "the gate's function"), TK_CHOICE, gates},
    {ARG(alpha, "the clamped gate's slope (1.702)"), TK_NUMBER},
    {ARG(limit, "the clamped gate's bound (7)"), TK_NUMBER},
};

static const tk_choice pairings[] = {{"apart", 0}, {"paired", 1}, {0}};

static const tk_key_field key_fields[] = {
    ROW_QUANT_KEY_FIELDS(tk_row_quant_or_float_dtypes),
    {"gate", QUANT_GATE_SHIFT, 3, gates},
    {"operands", QUANT_PAIRED_SHIFT, 1, pairings},
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_swiglu_quant_def = {
    .about = {"swiglu_quant", "gate, multiply, smooth and quantise the middle of an MLP",
              sizeof(tk_swiglu_quant_args)},
    .number = 1,
    LIST(tensor),
    LIST(attribute),
    LIST(key_field),
    ROW_QUANT_LISTS,
    .infer = infer,
    .describe = describe,
};
