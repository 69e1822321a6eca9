#include <math.h>
#include <stdlib.h>

#include "tests/reference/reference.h"

static bool is_above(float a, float b)
{
    return isnan(a) || a > b || (a == b && !signbit(a));
}

static float pooled(const tk_pool_args *a, int64_t token, int64_t length, int64_t column)
{
    const int64_t skip = a->skip.kind == TK_UNSET ? 0 : a->skip.as.integer;
    float sum = 0, weights = 0, chosen = 0;
    for (int64_t p = skip; p < length; p++) {
        const float value = (float)get_number(a->x, (token + p) * a->x->shape[1] + column),
                    weight = a->mode == TK_POOL_WEIGHTED_MEAN ? (float)p + 1 : 1;
        sum = fmaf(weight, value, sum);
        weights += weight;
        if (p == skip || a->mode == TK_POOL_LAST ||
            (a->mode == TK_POOL_MAX && is_above(value, chosen)))
            chosen = value;
    }
    if (weights == 0 || a->mode == TK_POOL_FIRST || a->mode == TK_POOL_LAST ||
        a->mode == TK_POOL_MAX)
        return chosen;
    return sum / (a->mode == TK_POOL_MEAN_SQRT ? sqrtf(weights) : weights);
}

void reference_pool(const void *arguments)
{
    const tk_pool_args *a = arguments;
    const int64_t n = a->x->shape[1];
    float *v = calloc((size_t)n + 1, sizeof *v);
    for (int64_t s = 0, token = 0; v && s < a->out->shape[0]; s++) {
        const int64_t length = a->lengths ? get_integer(a->lengths, s) : 1;
        float squares[16] = {0};
        for (int64_t i = 0; i < n; i++) {
            v[i] = pooled(a, token, length, i);
            squares[i % 16] = fmaf(v[i], v[i], squares[i % 16]);
        }
        const float norm = sqrtf(reference_sum_of_16(squares));
        for (int64_t i = 0; i < n; i++)
            set_number(a->out, s * n + i,
                       a->normalize ? v[i] / (norm < 1e-12f ? 1e-12f : norm) : v[i]);
        token += length;
    }
    free(v);
}
