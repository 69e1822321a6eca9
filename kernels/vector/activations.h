/* Activations, by the same operations on every target. Most are a / (1 + exp(-z)) for some z, which
 * takes twelve.
 *
 * exp(-z) = 2^(n/8) * exp(r), for the integer n that leaves |r| <= ln2 / 16. A table gives the
 * eighths, and on so short a range a quadratic is within 3.5e-6 of exp(r). It is written as
 * A * ((r + h)^2 + B), because A can go into the table and h into the reduction, which leaves a
 * single multiply-add. The reduction's own rounding adds up to 3.9e-6, where |z| > 64.
 *
 * tools/fit_gate.py derives the constants. */
#ifndef KERNELS_VECTOR_ACTIVATIONS_H
#define KERNELS_VECTOR_ACTIVATIONS_H

#include "kernels/vector/convert.h"
#include "kernels/vector/exp2.h"
#include "tilekey/swiglu_quant.h"

/* Its last place is worth 1/8 and its low twelve bits are zero, so adding it rounds to eighths and
 * leaves n in those bits. */
#define GATE_MAGIC 1124864.0f

/* GATE_MAGIC * ln2 + h, exactly. The magic number was searched for so that this is an f32. */
#define GATE_SHIFT 779697.3125f

#define GATE_B 0.999530017f
#define GATE_LN2 0.693147182f
#define GATE_LOG2E 1.44269502f

/* The bits of A * 2^(j/8), less the j << 20 that comes along with the exponent. */
static const uint32_t gate_eighths[8] = {0x3EFFFF67, 0x3EFB956E, 0x3EF83795, 0x3EF5FE73,
                                         0x3EF50487, 0x3EF566B4, 0x3EF7447C, 0x3EFAC03B};

/* At -89 the denominator overflows to infinity while its factors are still finite: a large negative
 * a gives -0, and -infinity gives NaN. From 32 up the denominator is 1. A NaN may leave the clamp
 * as anything, since the numerator keeps it. */
INLINE vf32 times_sigmoid(vf32 a, vf32 z)
{
    const vf32 clamped = vf32_min(vf32_max(z, vf32_splat(-89)), vf32_splat(32));
    const vf32 n = vf32_fma(clamped, vf32_splat(-GATE_LOG2E), vf32_splat(GATE_MAGIC));
    const vf32 power = (vf32)(vu32_lookup8(gate_eighths, (vu32)n) + ((vu32)n << 20));
    const vf32 r_plus_h = vf32_fma(n, vf32_splat(-GATE_LN2), vf32_splat(GATE_SHIFT)) - clamped;
    const vf32 quadratic = vf32_fma(r_plus_h, r_plus_h, vf32_splat(GATE_B));
    return a / vf32_fma(quadratic, power, vf32_splat(1));
}

INLINE vf32 silu(vf32 a)
{
    return times_sigmoid(a, a);
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2u. The constants are 2 sqrt(2 / pi), and 0.044715 of that.
 */
INLINE vf32 gelu_tanh(vf32 a)
{
    return times_sigmoid(a,
                         a * vf32_fma(a * a, vf32_splat(0.0713548139f), vf32_splat(1.59576917f)));
}

INLINE vf32 clamped_silu(vf32 a, vf32 alpha, vf32 limit)
{
    const vf32 bounded = vf32_min(limit, a);
    return times_sigmoid(bounded, bounded * alpha);
}

INLINE vf32 sigmoid(vf32 a)
{
    return times_sigmoid((vf32)SELECT(vi32, is_nan(a), a, vf32_splat(1)), a);
}

/* Not a maximum, whose sign at -0 depends on the CPU. */
INLINE vf32 relu(vf32 a)
{
    return (vf32)((vi32)a & ~(a < 0));
}

/* relu(a) - m * Q(m), where m = |a| and Q is the normal distribution's tail. log2(Q) is nearly a
 * parabola, so a short polynomial keeps the tail's relative error small, with no division. From 6
 * up the second term is under 6e-9, and is dropped. */
INLINE vf32 gelu(vf32 a)
{
    const vf32 magnitude = (vf32)magnitude_bits(a), m = (vf32)((vi32)magnitude & (magnitude < 6));
    vf32 p = vf32_fma(m, vf32_splat(-1.83475902e-6f), vf32_splat(6.15971876e-5f));
    p = vf32_fma(m, p, vf32_splat(-0.000930515642f));
    p = vf32_fma(m, p, vf32_splat(0.00850785244f));
    p = vf32_fma(m, p, vf32_splat(-0.0539599843f));
    p = vf32_fma(m, p, vf32_splat(-0.458464503f));
    p = vf32_fma(m, p, vf32_splat(-1.15125096f));
    p = vf32_fma(m, p, vf32_splat(-0.999995291f));
    return vf32_fma(-m, exp2_unmasked(p), relu(a));
}

/* (1 - e) / (1 + e) for e = exp(-2|a|). That cancels near 0, where Taylor's series takes over. */
INLINE vf32 hyperbolic_tangent(vf32 a)
{
    const vf32 m = (vf32)magnitude_bits(a), square = m * m, e = exp2_of(m * (-2 * GATE_LOG2E));
    const vf32 series =
        vf32_fma(vf32_fma(square, vf32_splat(2.0f / 15), vf32_splat(-1.0f / 3)) * square, m, m);
    return (vf32)(SELECT(vi32, m < 0.125f, series, (1 - e) / (1 + e)) | ((vi32)a & INT32_MIN));
}

/* Any of them that takes no settings. */
INLINE vf32 activate(tk_gate function, vf32 a)
{
    return function == TK_SILU        ? silu(a)
           : function == TK_GELU_TANH ? gelu_tanh(a)
           : function == TK_GELU      ? gelu(a)
           : function == TK_RELU      ? relu(a)
           : function == TK_TANH      ? hyperbolic_tangent(a)
                                      : sigmoid(a);
}

#endif
