#include "tests/reference/reference.h"

static float factor(const tk_dequantize_args *args, const tk_tensor *values, int64_t number)
{
    const int rank = args->q->rank;
    int64_t index[TK_MAX_RANK] = {0};
    index_of_element(index, args->q, number);
    if (args->per_row)
        return get_broadcast(values, rank - 1, index);
    if (!args->block_size)
        return (float)get_number(values, number % element_count(values));
    index[rank - 1] /= args->block_size;
    return get_broadcast(values, rank, index);
}

void reference_dequantize(const void *arguments)
{
    const tk_dequantize_args *args = arguments;
    for (int64_t i = 0; i < element_count(args->q); i++) {
        float v = (float)get_number(args->q, i);
        if (args->zero_points)
            v -= factor(args, args->zero_points, i);
        set_number(args->out, i, v * factor(args, args->scales, i));
    }
}
