/* The middle of a transformer's MLP: gate, multiply, smooth and quantise, in one pass.
 *
 *     t = gate(a) * b * smooth_scales[group]       a and b are the halves of a row of x
 *
 * From t on it is tk_quantize, whose header describes the modes and the fields that they share. */
#ifndef TILEKEY_SWIGLU_QUANT_H
#define TILEKEY_SWIGLU_QUANT_H

#include "quantize.h"

typedef enum tk_gate {
    TK_SILU = 0,      /* a / (1 + exp(-a)) */
    TK_GELU_TANH = 1, /* a / 2 * (1 + tanh(sqrt(2 / pi) * (a + 0.044715 * a^3))) */
    TK_CLAMPED = 2,   /* a / (1 + exp(-alpha * a)) for min(a, limit); b is clamp(b, +-limit) + 1 */
    TK_GELU = 3,      /* a / 2 * (1 + erf(a / sqrt(2))) */
    TK_RELU = 4,      /* for tk_activate_quant alone */
    TK_TANH = 5,      /* the same */
    TK_SIGMOID = 6,
} tk_gate;

typedef struct tk_swiglu_quant_args {
    size_t size;        /* sizeof(tk_swiglu_quant_args) */
    const tk_tensor *x; /* f32, f16, bf16: [..., 2N], or [..., N] beside `up` */
    const tk_tensor *smooth_scales;
    const tk_tensor *offsets;
    const tk_tensor *group_index;
    const tk_tensor *y; /* out: [..., N]. It may also be f32, f16 or bf16, and then has no scale */
    const tk_tensor *scale;

    int32_t quant_mode;
    int32_t group_list_type;
    int32_t activate_right; /* a and b change places */
    int32_t scale_is_multiplier;

    const tk_tensor *zero_point;
    const tk_tensor *up; /* optional, as x: it is b, and all of x is a */

    int32_t interleaved; /* a is at the even positions of x, and b at the odd */
    int32_t gate;        /* a tk_gate */
    int32_t block_size;
    tk_scalar top_floor, top_ceiling;
    tk_scalar alpha, limit; /* for TK_CLAMPED; 1.702 and 7 if unset */
} tk_swiglu_quant_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_SWIGLU_QUANT_X,
    TK_SWIGLU_QUANT_SMOOTH_SCALES,
    TK_SWIGLU_QUANT_OFFSETS,
    TK_SWIGLU_QUANT_GROUP_INDEX,
    TK_SWIGLU_QUANT_Y,
    TK_SWIGLU_QUANT_SCALE,
    TK_SWIGLU_QUANT_ZERO_POINT,
    TK_SWIGLU_QUANT_UP
};

TK_API tk_status tk_swiglu_quant_plan(tk_plan *plan, const tk_swiglu_quant_args *args,
                                      const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_swiglu_quant(const tk_swiglu_quant_args *args, const tk_options *options,
                                 tk_error *error);

#endif
