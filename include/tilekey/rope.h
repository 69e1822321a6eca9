/* Rotary position embedding. With R twice the last length of cos, the first R channels of each head
 * turn in pairs (a, b), and the others are copied.
 *
 *     a' = a * cos - b * sin,  b' = b * cos + a * sin
 *
 * Channel c is paired with c + R / 2, or with its neighbour if `interleaved`. */
#ifndef TILEKEY_ROPE_H
#define TILEKEY_ROPE_H

#include "plan.h"

typedef struct tk_rope_args {
    size_t size;                /* sizeof(tk_rope_args) */
    const tk_tensor *x;         /* f32, f16, bf16: [tokens, heads, channels] */
    const tk_tensor *cos, *sin; /* f32: [positions, R / 2] */
    const tk_tensor *positions; /* int32, int64: [tokens] */
    const tk_tensor *out;       /* as x. It may be x */
    int32_t interleaved;
} tk_rope_args;

/* The tensors' places in tk_bind's buffers. */
enum { TK_ROPE_X, TK_ROPE_COS, TK_ROPE_SIN, TK_ROPE_POSITIONS, TK_ROPE_OUT };

TK_API tk_status tk_rope_plan(tk_plan *plan, const tk_rope_args *args, const tk_options *options,
                              tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_rope(const tk_rope_args *args, const tk_options *options, tk_error *error);

#endif
