/* out = beta * input + alpha * (the outer product of vec1 and vec2).
 *
 *     f32, f16, bf16   (beta * input) + ((alpha * vec1) * vec2) in f32, unfused, narrowed once
 *     f64              the same in f64
 *     integers         wrap around; a beta or alpha with a fraction is an error
 *     bool             (beta and input) or (alpha and vec1 and vec2)
 *
 * A beta of 0 never reads input, and an alpha of 0 never reads the vectors: the term is dropped, so
 * a NaN there does not spread, and the pointers may be NULL. */
#ifndef TILEKEY_ADDR_H
#define TILEKEY_ADDR_H

#include "plan.h"

/* All four tensors have one dtype: f32, f16, bf16, f64, int8, uint8, int16, int32, int64 or bool.
 */
typedef struct tk_addr_args {
    size_t size; /* sizeof(tk_addr_args) */

    /* Broadcasts to [M, N]. It may be out itself: the same address, shape and strides. It may be
     * left out if beta is 0. */
    const tk_tensor *input;
    const tk_tensor *vec1; /* [M] */
    const tk_tensor *vec2; /* [N] */
    const tk_tensor *out;  /* [M, N] */

    tk_scalar beta; /* 1 if unset */
    tk_scalar alpha;
} tk_addr_args;

/* The tensors' places in tk_bind's buffers. */
enum { TK_ADDR_INPUT, TK_ADDR_VEC1, TK_ADDR_VEC2, TK_ADDR_OUT };

TK_API tk_status tk_addr_plan(tk_plan *plan, const tk_addr_args *args, const tk_options *options,
                              tk_error *error);

/* Plans, binds and runs. */
TK_API tk_status tk_addr(const tk_addr_args *args, const tk_options *options, tk_error *error);

#endif
