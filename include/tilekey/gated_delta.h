/* The gated delta rule: linear attention over a state S [V, K] for each sequence and head.
 *
 *     S = exp(g) * S
 *     S = S + beta * (v - S k) k^T
 *     out = scale * S q
 *
 * Tokens go one at a time, in a prefill too. So a token's bytes do not depend on how its sequence
 * is cut into calls, or on the other sequences. docs/equal-bytes.md has the sums' order. */
#ifndef TILEKEY_GATED_DELTA_H
#define TILEKEY_GATED_DELTA_H

#include "plan.h"

typedef struct tk_gated_delta_args {
    size_t size; /* sizeof(tk_gated_delta_args) */

    /* f32, f16, bf16, one sequence after another. K and V are multiples of 16, up to 512. */
    const tk_tensor *q, *k;    /* [tokens, key heads, K] */
    const tk_tensor *v;        /* [tokens, heads, V] */
    const tk_tensor *g, *beta; /* [tokens, heads] */

    const tk_tensor *state; /* updated; f32: [slots, heads, V, K], with contiguous rows */

    /* Optional; int32, int64: [sequences]. With none of them, there is a sequence for each slot. */
    const tk_tensor *lengths;      /* the tokens of each in this call; by default equal shares */
    const tk_tensor *slots;        /* by default 0, 1, 2 and so on */
    const tk_tensor *past_lengths; /* its earlier tokens. With 0, it starts from a state of zeros */

    /* Optional, both or neither; f32: [heads]. g and beta are then a layer's projections, and the
     * rule takes g_scales * softplus(g + g_biases) and sigmoid(beta). */
    const tk_tensor *g_scales, *g_biases;

    const tk_tensor *out; /* f32, f16, bf16: [tokens, heads, V] */

    tk_scalar scale;     /* 1 / sqrt(K) if unset */
    tk_scalar norm_eps;  /* if set, q and k are first divided by sqrt(their squares' sum + this) */
    int32_t tiled_heads; /* head h reads key head h mod key heads, not h / (heads / key heads) */
} tk_gated_delta_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_GATED_DELTA_Q,
    TK_GATED_DELTA_K,
    TK_GATED_DELTA_V,
    TK_GATED_DELTA_G,
    TK_GATED_DELTA_BETA,
    TK_GATED_DELTA_STATE,
    TK_GATED_DELTA_LENGTHS,
    TK_GATED_DELTA_SLOTS,
    TK_GATED_DELTA_PAST_LENGTHS,
    TK_GATED_DELTA_G_SCALES,
    TK_GATED_DELTA_G_BIASES,
    TK_GATED_DELTA_OUT
};

TK_API tk_status tk_gated_delta_plan(tk_plan *plan, const tk_gated_delta_args *args,
                                     const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_gated_delta(const tk_gated_delta_args *args, const tk_options *options,
                                tk_error *error);

#endif
