#include "tests/reference/reference.h"

static float activated(const void *arguments, int64_t row, int64_t column, int64_t n)
{
    const tk_activate_quant_args *a = arguments;
    return reference_gate_of((tk_gate)a->activation, (float)get_number(a->x, row * n + column), 0,
                             0);
}

void reference_activate_quant(const void *arguments)
{
    const tk_activate_quant_args *a = arguments;
    reference_row_quant(QUANTISER_OF(a), activated, a);
}
