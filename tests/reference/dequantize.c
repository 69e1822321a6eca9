#include "tests/reference/reference.h"

void reference_dequantize(const void *arguments)
{
    const tk_dequantize_args *args = arguments;
    for (int64_t i = 0; i < element_count(args->q); i++) {
        float v = (float)get_number(args->q, i);
        if (args->zero_points)
            v -= (float)get_number(args->zero_points, i % element_count(args->zero_points));
        set_number(args->out, i,
                   v * (float)get_number(args->scales, i % element_count(args->scales)));
    }
}
