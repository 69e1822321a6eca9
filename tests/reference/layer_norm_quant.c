#include <math.h>
#include <stdlib.h>

#include "tests/reference/reference.h"

static void normalise(const tk_layer_norm_quant_args *a, float *v, int64_t first, int64_t n)
{
    reference_add_residual(v, a->x, a->residual, first, n);
    const float mean = reference_norm_sum(v, NULL, n) / (float)n;
    for (int64_t i = 0; i < n; i++)
        v[i] -= mean;
    const float factor =
        1 / sqrtf(reference_norm_sum(v, v, n) / (float)n + scalar_or(a->eps, 1e-5f));
    for (int64_t i = 0; i < n; i++) {
        v[i] *= factor;
        if (a->weight)
            v[i] *= (float)get_number(a->weight, i);
        if (a->bias)
            v[i] += (float)get_number(a->bias, i);
        if (a->post_norm)
            set_number(a->residual, first + i, v[i]);
    }
}

void reference_layer_norm_quant(const void *arguments)
{
    const tk_layer_norm_quant_args *a = arguments;
    const int64_t n = a->x->shape[a->x->rank - 1];
    float *t = calloc((size_t)element_count(a->x) + 1, sizeof *t);
    for (int64_t first = 0; t && first < element_count(a->x); first += n)
        normalise(a, t + first, first, n);
    reference_row_quant(QUANTISER_OF(a), reference_stored, t);
    free(t);
}
