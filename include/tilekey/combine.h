/* Adds the rows that a token's experts made, weighted, in the order of its choices.
 *
 *     sum = fma(weights[t, k], y[places[t, k]], sum), from 0 and with k rising */
#ifndef TILEKEY_COMBINE_H
#define TILEKEY_COMBINE_H

#include "plan.h"

typedef struct tk_combine_args {
    size_t size;              /* sizeof(tk_combine_args) */
    const tk_tensor *y;       /* f32, f16, bf16: [rows, N] */
    const tk_tensor *weights; /* f32: [T, top_k] */
    const tk_tensor *places;  /* int32, int64: [T, top_k] */
    const tk_tensor *out;     /* f32, f16, bf16: [T, N] */
} tk_combine_args;

/* The tensors' places in tk_bind's buffers. */
enum { TK_COMBINE_Y, TK_COMBINE_WEIGHTS, TK_COMBINE_PLACES, TK_COMBINE_OUT };

TK_API tk_status tk_combine_plan(tk_plan *plan, const tk_combine_args *args,
                                 const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_combine(const tk_combine_args *args, const tk_options *options,
                            tk_error *error);

#endif
