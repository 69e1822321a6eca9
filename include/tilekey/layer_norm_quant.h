/* Layer normalisation, perhaps after adding to a residual, and then tk_quantize.
 *
 *     v = x; or with a residual, residual + x, which is stored there, and taken as stored
 *     d = v - mean(v)
 *     t = d * (1 / sqrt(mean(d * d) + eps)) * weight + bias
 *
 * docs/equal-bytes.md has the order of the sums. */
#ifndef TILEKEY_LAYER_NORM_QUANT_H
#define TILEKEY_LAYER_NORM_QUANT_H

#include "quantize.h"

typedef struct tk_layer_norm_quant_args {
    size_t size;        /* sizeof(tk_layer_norm_quant_args) */
    const tk_tensor *x; /* f32, f16, bf16: [..., N] */

    /* As in tk_quantize_args. y may also be f32, f16 or bf16; it then has no scale, and may be x.
     */
    const tk_tensor *smooth_scales, *offsets, *group_index;
    const tk_tensor *y, *scale, *zero_point;

    const tk_tensor *weight;   /* optional; f32, f16, bf16: [N] */
    const tk_tensor *residual; /* optional and updated; f32, f16, bf16: the shape of x */
    const tk_tensor *bias;     /* optional; as weight, and of the same dtype */

    tk_scalar eps;     /* 1e-5 if unset */
    int32_t post_norm; /* the residual is left holding t, as in BERT, and not v */

    /* As in tk_quantize_args. */
    int32_t quant_mode, group_list_type, scale_is_multiplier, block_size;
    tk_scalar top_floor, top_ceiling;
} tk_layer_norm_quant_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_LAYER_NORM_QUANT_X,
    TK_LAYER_NORM_QUANT_SMOOTH_SCALES,
    TK_LAYER_NORM_QUANT_OFFSETS,
    TK_LAYER_NORM_QUANT_GROUP_INDEX,
    TK_LAYER_NORM_QUANT_Y,
    TK_LAYER_NORM_QUANT_SCALE,
    TK_LAYER_NORM_QUANT_ZERO_POINT,
    TK_LAYER_NORM_QUANT_WEIGHT,
    TK_LAYER_NORM_QUANT_RESIDUAL,
    TK_LAYER_NORM_QUANT_BIAS
};

TK_API tk_status tk_layer_norm_quant_plan(tk_plan *plan, const tk_layer_norm_quant_args *args,
                                          const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_layer_norm_quant(const tk_layer_norm_quant_args *args,
                                     const tk_options *options, tk_error *error);

#endif
