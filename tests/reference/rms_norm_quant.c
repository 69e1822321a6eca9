#include <math.h>
#include <stdlib.h>

#include "tests/reference/reference.h"

static float stored(const void *values, int64_t row, int64_t column, int64_t columns)
{
    return ((const float *)values)[row * columns + column];
}

static void normalise(const tk_rms_norm_quant_args *a, float *v, int64_t first, int64_t n)
{
    float sums[64] = {0};
    for (int64_t i = 0; i < n; i++) {
        v[i] = (float)get_number(a->x, first + i);
        if (a->residual) {
            set_number(a->residual, first + i, (float)get_number(a->residual, first + i) + v[i]);
            v[i] = (float)get_number(a->residual, first + i);
        }
        sums[i % 64] = fmaf(v[i], v[i], sums[i % 64]);
    }
    for (int i = 0; i < 16; i++)
        sums[i] = (sums[i] + sums[i + 16]) + (sums[i + 32] + sums[i + 48]);
    const float factor = 1 / sqrtf(reference_sum_of_16(sums) / (float)n + scalar_or(a->eps, 1e-6f));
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
    const tk_quantize_args rest = {sizeof rest,
                                   a->x,
                                   a->smooth_scales,
                                   a->offsets,
                                   a->group_index,
                                   a->y,
                                   a->scale,
                                   a->zero_point,
                                   a->quant_mode,
                                   a->group_list_type,
                                   a->scale_is_multiplier,
                                   a->block_size,
                                   a->top_floor,
                                   a->top_ceiling};
    reference_row_quant(&rest, stored, t);
    free(t);
}
