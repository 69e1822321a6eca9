#include <math.h>

#include "tests/reference/reference.h"

float reference_gate(float a)
{
    static const uint32_t eighths[8] = {0x3EFFFF67, 0x3EFB956E, 0x3EF83795, 0x3EF5FE73,
                                        0x3EF50487, 0x3EF566B4, 0x3EF7447C, 0x3EFAC03B};
    const float clamped = fminf(fmaxf(a, -89), 32);
    const float n = fmaf(clamped, -1.44269502f, 1124864.0f);
    const float u = fmaf(n, -0.693147182f, 779697.3125f) - clamped;
    const float power = float_of_bits(eighths[bits_of_float(n) % 8] + (bits_of_float(n) << 20));
    return a / fmaf(fmaf(u, u, 0.999530017f), power, 1);
}

bool gate_is_close(float a, float value)
{
    const double exact = a / (1 + exp(-(double)a));
    if (!isfinite(exact))
        return isnan(exact) ? isnan(value) : value == exact;
    return fabs(value - exact) <= (fabs(exact) >= 1e-30 ? 1e-5 * fabs(exact) : 1e-30);
}

/* -1 for a row past the last group. */
static int64_t group_of(const tk_swiglu_quant_args *args, int64_t row)
{
    if (!args->group_index)
        return 0;
    int64_t end = 0;
    for (int64_t g = 0; g < args->group_index->shape[0]; g++) {
        end = get_integer(args->group_index, g) + (args->group_list_type == TK_COUNT ? end : 0);
        if (row < end)
            return g;
    }
    return -1;
}

static float factor(const tk_swiglu_quant_args *args, const tk_tensor *factors, int64_t group,
                    int64_t column)
{
    const int64_t each =
        element_count(factors) / (args->group_index ? args->group_index->shape[0] : 1);
    return (float)get_number(factors, group * each + column % each);
}

static float t_at(const tk_swiglu_quant_args *args, int64_t row, int64_t column, int64_t n)
{
    const float left = (float)get_number(args->x, 2 * n * row + column);
    const float right = (float)get_number(args->x, 2 * n * row + n + column);
    float t = args->activate_right ? reference_gate(right) * left : reference_gate(left) * right;
    const int64_t group = group_of(args, row);
    if (args->smooth_scales && group >= 0)
        t *= factor(args, args->smooth_scales, group, column);
    if (args->offsets && group >= 0)
        t += factor(args, args->offsets, group, column);
    return t;
}

void reference_swiglu_quant(const void *arguments)
{
    const tk_swiglu_quant_args *args = arguments;
    const int64_t n = args->y->shape[args->y->rank - 1];
    if (args->quant_mode == TK_STATIC) {
        for (int64_t i = 0; i < element_count(args->y); i++)
            set_number(args->y, i, t_at(args, i / n, i % n, n));
        return;
    }
    const float q = args->y->dtype == TK_INT8 ? 127 : 7;
    for (int64_t row = 0; row < element_count(args->scale); row++) {
        float top = 1e-8f;
        for (int64_t column = 0; column < n; column++) {
            const float t = t_at(args, row, column, n);
            top = isfinite(t) && !isnan(top) ? fmaxf(top, fabsf(t)) : NAN;
        }
        for (int64_t column = 0; column < n; column++)
            set_number(args->y, row * n + column, t_at(args, row, column, n) * (q / top));
        set_number(args->scale, row, args->scale_is_multiplier ? q / top : top / q);
    }
}
