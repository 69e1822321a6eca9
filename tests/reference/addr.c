#include "tests/reference/reference.h"

static double real_of(tk_scalar s)
{
    return s.kind == TK_UNSET ? 1 : s.kind == TK_REAL ? s.as.real : (double)s.as.integer;
}

static float single_of(tk_scalar s)
{
    return s.kind == TK_INTEGER ? (float)s.as.integer : (float)real_of(s);
}

static uint64_t integer_of(tk_scalar s)
{
    return s.kind == TK_INTEGER ? (uint64_t)s.as.integer : (uint64_t)(__int128)real_of(s);
}

static int64_t input_index(const tk_tensor *input, int64_t row, int64_t column)
{
    const int64_t columns = input->rank > 0 ? input->shape[input->rank - 1] : 1;
    return row % (input->rank == 2 ? input->shape[0] : 1) * columns + column % columns;
}

/* A term that is dropped is -0, which no sum notices; but no terms at all make +0. */
#define FLOAT_RESULT(type, convert)                                                          \
    (!with_beta && !with_alpha                                                               \
         ? 0                                                                                 \
         : (with_beta ? convert(args->beta) * (type)decode(dtype, in) : (type)-0.0) +        \
               (with_alpha                                                                   \
                    ? convert(args->alpha) * (type)decode(dtype, a) * (type)decode(dtype, b) \
                    : (type)-0.0))

void reference_addr(const void *arguments)
{
    const tk_addr_args *args = arguments;
    const tk_dtype dtype = args->out->dtype;
    const bool with_beta = real_of(args->beta) != 0, with_alpha = real_of(args->alpha) != 0;
    for (int64_t i = 0; i < element_count(args->out); i++) {
        const int64_t row = i / args->out->shape[1], column = i % args->out->shape[1];
        const uint64_t in =
            with_beta ? get_bits(args->input, input_index(args->input, row, column)) : 0;
        const uint64_t a = with_alpha ? get_bits(args->vec1, row) : 0;
        const uint64_t b = with_alpha ? get_bits(args->vec2, column) : 0;
        if (dtype == TK_F32 || dtype == TK_F16 || dtype == TK_BF16)
            set_number(args->out, i, FLOAT_RESULT(float, single_of));
        else if (dtype == TK_F64)
            set_number(args->out, i, FLOAT_RESULT(double, real_of));
        else if (dtype == TK_BOOL)
            set_bits(args->out, i, in || (a && b));
        else
            set_bits(args->out, i, integer_of(args->beta) * in + integer_of(args->alpha) * a * b);
    }
}
