/* A short causal convolution of each channel by itself, over a state for each sequence.
 *
 *     out[t, c] = bias[c] + the sum of weight[c, j] * x[t - (taps - 1) + j, c]
 *
 * The sum is a chain of fma from the bias, over rising j. The state holds the rows of x that came
 * before the call, oldest first. */
#ifndef TILEKEY_CAUSAL_CONV_H
#define TILEKEY_CAUSAL_CONV_H

#include "plan.h"

typedef struct tk_causal_conv_args {
    size_t size;             /* sizeof(tk_causal_conv_args) */
    const tk_tensor *x;      /* f32, f16, bf16: [tokens, channels], one sequence after another */
    const tk_tensor *weight; /* f32: [channels, taps], with 2 to 8 taps */
    const tk_tensor *bias;   /* optional; f32: [channels] */
    const tk_tensor *state;  /* updated; f32: [slots, channels, taps - 1] */

    /* Optional, and as in tk_gated_delta_args. */
    const tk_tensor *lengths, *slots, *past_lengths;

    const tk_tensor *out; /* f32, f16, bf16: [tokens, channels]. It may be x */

    int32_t silu; /* applied to the sum */
} tk_causal_conv_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_CAUSAL_CONV_X,
    TK_CAUSAL_CONV_WEIGHT,
    TK_CAUSAL_CONV_BIAS,
    TK_CAUSAL_CONV_STATE,
    TK_CAUSAL_CONV_LENGTHS,
    TK_CAUSAL_CONV_SLOTS,
    TK_CAUSAL_CONV_PAST_LENGTHS,
    TK_CAUSAL_CONV_OUT
};

TK_API tk_status tk_causal_conv_plan(tk_plan *plan, const tk_causal_conv_args *args,
                                     const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_causal_conv(const tk_causal_conv_args *args, const tk_options *options,
                                tk_error *error);

#endif
