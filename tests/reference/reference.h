/* Each operator in plain scalar code, one element at a time. Each takes its argument struct, and
 * assumes that it is valid. */
#ifndef TESTS_REFERENCE_REFERENCE_H
#define TESTS_REFERENCE_REFERENCE_H

#include "config.h"
#include "tests/reference/numbers.h"

#define DECLARE_REFERENCE(name) void reference_##name(const void *arguments);
TK_OPERATORS(DECLARE_REFERENCE)

/* tk_quantize on values that a function gives, and not on args->x. */
typedef float value_source(const void *context, int64_t row, int64_t column, int64_t columns);
void reference_row_quant(const tk_quantize_args *args, value_source *value, const void *context);

/* The arguments that an operator passes on to that. */
#define QUANTISER_OF(a)                                                                         \
    (&(const tk_quantize_args){0, NULL, (a)->smooth_scales, (a)->offsets, (a)->group_index,     \
                               (a)->y, (a)->scale, (a)->zero_point, (a)->quant_mode,            \
                               (a)->group_list_type, (a)->scale_is_multiplier, (a)->block_size, \
                               (a)->top_floor, (a)->top_ceiling})

/* A source whose context is a contiguous matrix of f32. */
value_source reference_stored;

/* For the norms: a row of x, or of the residual once x is added to that. */
void reference_add_residual(float *v, const tk_tensor *x, const tk_tensor *residual, int64_t first,
                            int64_t n);

/* The sum of a[i] * b[i], or with no b of a[i], in the norms' order. */
float reference_norm_sum(const float *a, const float *b, int64_t n);

/* The largest magnitude, within its bounds; NaN if any value is not finite. */
float reference_absmax(const float *values, int64_t count, tk_scalar floor, tk_scalar ceiling);
float reference_q(tk_dtype dtype);

/* The softmax's power of two; and the tree that joins 16 partial sums, which it overwrites. */
float reference_exp2(float x);
float reference_sum_of_16(float sums[16]);

/* The gates' written sequences of operations. The first is TK_SILU's. */
float reference_gate(float a);
float reference_gate_of(tk_gate gate, float a, float alpha, float limit);

/* A gate's formula in float64, with the default alpha and limit; and whether a value is within that
 * gate's bound of it. */
double exact_gate(tk_gate gate, double a);
bool gate_is_close(tk_gate gate, float a, float value);

#endif
