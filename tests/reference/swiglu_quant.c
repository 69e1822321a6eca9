#include <math.h>

#include "tests/reference/reference.h"

static float over_one_plus_exp(float a, float z)
{
    static const uint32_t eighths[8] = {0x3EFFFF67, 0x3EFB956E, 0x3EF83795, 0x3EF5FE73,
                                        0x3EF50487, 0x3EF566B4, 0x3EF7447C, 0x3EFAC03B};
    const float clamped = fminf(fmaxf(z, -89), 32);
    const float n = fmaf(clamped, -1.44269502f, 1124864.0f);
    const float u = fmaf(n, -0.693147182f, 779697.3125f) - clamped;
    const float power = float_of_bits(eighths[bits_of_float(n) % 8] + (bits_of_float(n) << 20));
    return a / fmaf(fmaf(u, u, 0.999530017f), power, 1);
}

float reference_gate(float a)
{
    return over_one_plus_exp(a, a);
}

/* A NaN goes through. */
static float at_most(float value, float bound)
{
    return value > bound ? bound : value;
}

static float gelu(float a)
{
    static const float coefficients[] = {-1.83475902e-6f, 6.15971876e-5f, -0.000930515642f,
                                         0.00850785244f,  -0.0539599843f, -0.458464503f,
                                         -1.15125096f,    -0.999995291f};
    const float m = fabsf(a) < 6 ? fabsf(a) : 0;
    float exponent = 0;
    for (int i = 0; i < 8; i++)
        exponent = fmaf(m, exponent, coefficients[i]);
    return fmaf(-m, reference_exp2(exponent), a < 0 ? 0 : a);
}

static float hyperbolic_tangent(float a)
{
    if (fabsf(a) < 0.125f)
        return copysignf(fmaf(fmaf(a * a, 2.0f / 15, -1.0f / 3) * (a * a), a, a), a);
    const float e = isnan(a) ? a : reference_exp2(fabsf(a) * -2.88539004f);
    return copysignf((1 - e) / (1 + e), a);
}

float reference_gate_of(tk_gate gate, float a, float alpha, float limit)
{
    if (gate == TK_GELU)
        return gelu(a);
    if (gate == TK_RELU)
        return a < 0 ? 0 : a;
    if (gate == TK_TANH)
        return hyperbolic_tangent(a);
    if (gate == TK_SIGMOID)
        return isnan(a) ? a : over_one_plus_exp(1, a);
    if (gate == TK_GELU_TANH)
        return over_one_plus_exp(a, a * fmaf(a * a, 0.0713548139f, 1.59576917f));
    return gate == TK_SILU ? reference_gate(a)
                           : over_one_plus_exp(at_most(a, limit), at_most(a, limit) * alpha);
}

double exact_gate(tk_gate gate, double a)
{
    if (gate == TK_GELU)
        return a == -INFINITY ? 0 : a / 2 * erfc(-a / sqrt(2));
    if (gate == TK_RELU)
        return a < 0 ? 0 : a;
    if (gate == TK_TANH)
        return tanh(a);
    if (gate == TK_SIGMOID)
        return 1 / (1 + exp(-a));
    if (gate == TK_CLAMPED && a > 7)
        a = 7;
    const double z = gate == TK_SILU      ? a
                     : gate == TK_CLAMPED ? 1.702 * a
                                          : 2 * sqrt(2 / M_PI) * (a + 0.044715 * a * a * a);
    return a / (1 + exp(-z));
}

bool gate_is_close(tk_gate gate, float a, float value)
{
    const double exact = exact_gate(gate, a), size = fabs(exact);
    if (!isfinite(exact))
        return isnan(exact) ? isnan(value) : value == exact;
    if (gate == TK_GELU && a <= -6)
        return value == 0 && size < 6e-9;
    const double bound = gate == TK_SILU || size >= 1e-6 || fabsf(a) < 1 ? 1e-5 : 2e-5;
    return fabs(value - exact) <= (size >= 1e-30 ? bound * size : 1e-30);
}

static float gated(const void *arguments, int64_t row, int64_t column, int64_t n)
{
    const tk_swiglu_quant_args *args = arguments;
    const int64_t first =
        args->up ? n * row + column : 2 * n * row + (args->interleaved ? 2 * column : column);
    const float left = (float)get_number(args->x, first);
    const float right =
        (float)(args->up ? get_number(args->up, first)
                         : get_number(args->x, first + (args->interleaved ? 1 : n)));
    const float a = args->activate_right ? right : left, limit = scalar_or(args->limit, 7);
    float b = args->activate_right ? left : right;
    if (args->gate == TK_CLAMPED)
        b = -at_most(-at_most(b, limit), limit) + 1;
    return reference_gate_of((tk_gate)args->gate, a, scalar_or(args->alpha, 1.702f), limit) * b;
}

void reference_swiglu_quant(const void *arguments)
{
    const tk_swiglu_quant_args *a = arguments;
    reference_row_quant(QUANTISER_OF(a), gated, a);
}
