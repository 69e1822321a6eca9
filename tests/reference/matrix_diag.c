#include <string.h>

#include "tests/reference/reference.h"

void reference_matrix_diag(const void *arguments)
{
    const tk_matrix_diag_args *args = arguments;
    const int64_t n = args->x->shape[args->x->rank - 1];
    const size_t size = (size_t)tk_dtype_about(args->x->dtype)->bytes;
    for (int64_t i = 0; i < element_count(args->y); i++) {
        if (i % n == i / n % n)
            memcpy(element_at(args->y, i), element_at(args->x, i / n), size);
        else
            memset(element_at(args->y, i), 0, size);
    }
}
