/* The middle of an MLP that has no gate: an activation, and then tk_quantize, in one pass.
 *
 *     t = activation(x) * smooth_scales[group] */
#ifndef TILEKEY_ACTIVATE_QUANT_H
#define TILEKEY_ACTIVATE_QUANT_H

#include "swiglu_quant.h"

typedef struct tk_activate_quant_args {
    size_t size;        /* sizeof(tk_activate_quant_args) */
    const tk_tensor *x; /* f32, f16, bf16: [..., N] */

    /* As in tk_quantize_args. y may also be f32, f16 or bf16, and then has no scale. */
    const tk_tensor *smooth_scales, *offsets, *group_index;
    const tk_tensor *y, *scale, *zero_point;

    int32_t activation; /* any tk_gate but TK_CLAMPED */

    /* As in tk_quantize_args. */
    int32_t quant_mode, group_list_type, scale_is_multiplier, block_size;
    tk_scalar top_floor, top_ceiling;
} tk_activate_quant_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_ACTIVATE_QUANT_X,
    TK_ACTIVATE_QUANT_SMOOTH_SCALES,
    TK_ACTIVATE_QUANT_OFFSETS,
    TK_ACTIVATE_QUANT_GROUP_INDEX,
    TK_ACTIVATE_QUANT_Y,
    TK_ACTIVATE_QUANT_SCALE,
    TK_ACTIVATE_QUANT_ZERO_POINT
};

TK_API tk_status tk_activate_quant_plan(tk_plan *plan, const tk_activate_quant_args *args,
                                        const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_activate_quant(const tk_activate_quant_args *args, const tk_options *options,
                                   tk_error *error);

#endif
