#include <math.h>
#include <stdlib.h>

#include "tests/reference/reference.h"

float reference_stored(const void *values, int64_t row, int64_t column, int64_t columns)
{
    return ((const float *)values)[row * columns + column];
}

void reference_add_residual(float *v, const tk_tensor *x, const tk_tensor *residual, int64_t first,
                            int64_t n)
{
    for (int64_t i = 0; i < n; i++) {
        v[i] = (float)get_number(x, first + i);
        if (residual) {
            set_number(residual, first + i, (float)get_number(residual, first + i) + v[i]);
            v[i] = (float)get_number(residual, first + i);
        }
    }
}

float reference_norm_sum(const float *a, const float *b, int64_t n)
{
    float sums[64] = {0};
    for (int64_t i = 0; i < n; i++)
        sums[i % 64] = fmaf(a[i], b ? b[i] : 1, sums[i % 64]);
    for (int i = 0; i < 16; i++)
        sums[i] = (sums[i] + sums[i + 16]) + (sums[i + 32] + sums[i + 48]);
    return reference_sum_of_16(sums);
}

static void normalise(const tk_rms_norm_quant_args *a, float *v, int64_t first, int64_t n)
{
    reference_add_residual(v, a->x, a->residual, first, n);
    const float factor =
        1 / sqrtf(reference_norm_sum(v, v, n) / (float)n + scalar_or(a->eps, 1e-6f));
    for (int64_t i = 0; i < n; i++)
        v[i] = v[i] * factor * ((float)get_number(a->weight, i) + scalar_or(a->weight_offset, 0));
}

void reference_rms_norm_quant(const void *arguments)
{
    const tk_rms_norm_quant_args *a = arguments;
    const int64_t n = a->weight->shape[0];
    float *t = calloc((size_t)element_count(a->x) + 1, sizeof *t);
    for (int64_t first = 0; t && first < element_count(a->x); first += n)
        normalise(a, t + first, first, n);
    reference_row_quant(QUANTISER_OF(a), reference_stored, t);
    free(t);
}
