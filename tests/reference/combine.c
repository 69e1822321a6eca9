#include <math.h>

#include "tests/reference/reference.h"

void reference_combine(const void *arguments)
{
    const tk_combine_args *a = arguments;
    const int64_t top_k = a->weights->shape[1], n = a->y->shape[1];
    for (int64_t i = 0; i < element_count(a->out); i++) {
        float sum = 0;
        for (int64_t k = i / n * top_k; k < (i / n + 1) * top_k; k++)
            sum = fmaf((float)get_number(a->weights, k),
                       (float)get_number(a->y, get_integer(a->places, k) * n + i % n), sum);
        set_number(a->out, i, sum);
    }
}
