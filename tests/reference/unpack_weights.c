#include "tests/reference/packed.h"
#include "tests/reference/reference.h"

void reference_unpack_weights(const void *arguments)
{
    const tk_unpack_weights_args *args = arguments;
    const int64_t n = args->packing.n.as.integer, k = args->packing.k.as.integer;
    for (int64_t i = 0; i < element_count(args->out); i++) {
        const int64_t row = args->rows ? get_integer(args->rows, i / k) : i / k;
        const packed w = packed_expert(args->w, &args->packing, row / n);
        set_number(args->out, i, packed_value(&w, row % n, i % k) * scalar_or(args->scale, 1));
    }
}
