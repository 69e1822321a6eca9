/* Smooths and quantises rows of activations, for a matrix product.
 *
 *     t = x * smooth_scales[group]
 *     dynamic:     absmax = the largest |t| of a row or block, kept from top_floor to top_ceiling
 *                  y = round(t * (Q / absmax)),  scale = absmax / Q
 *     static:      y = round(t + offsets[group])
 *     asymmetric:  scale = (the row's largest t - its least) / 255
 *                  zero_point = round(-128 - least / scale),  y = round(t * (1 / scale) +
 * zero_point)
 *
 * Q is 127 for int8, 7 for int4, 448 for e4m3fn and 57344 for e5m2. uint8 is int8 plus 128, and so
 * is its zero point. q8_0 and q8_K are dynamic, and hold their own scales. Rounding is to nearest
 * even, and saturates. A row or block with a NaN or an infinite t gets scale NaN and y 0, in all
 * but static mode. docs/engines.md says which settings match which engine. */
#ifndef TILEKEY_QUANTIZE_H
#define TILEKEY_QUANTIZE_H

#include "plan.h"

typedef enum tk_quant_mode { TK_DYNAMIC = 0, TK_STATIC = 1, TK_ASYMMETRIC = 2 } tk_quant_mode;

typedef enum tk_group_list_type {
    TK_CUMSUM = 0, /* running totals of rows */
    TK_COUNT = 1,  /* rows in each group */
} tk_group_list_type;

typedef struct tk_quantize_args {
    size_t size;        /* sizeof(tk_quantize_args) */
    const tk_tensor *x; /* f32, f16, bf16: [..., N] */

    /* Optional, f32: [G, N] per channel or [G] per tensor. Without groups G is 1, and [N] is
     * taken as [1, N]. Offsets are for static mode; where both are given, their shapes agree. */
    const tk_tensor *smooth_scales;
    const tk_tensor *offsets;

    /* Optional, int32, int64: [G]. Groups are consecutive runs of rows, and may be empty. Rows
     * past the last group get no smoothing and no offset. */
    const tk_tensor *group_index;

    const tk_tensor *y; /* out; int8, uint8, int4, e4m3fn, e5m2, q8_0, q8_K: [..., N] */

    /* Out, f32: [...], or [..., ceil(N / block_size)]. None in static mode, nor for q8_0 or q8_K.
     */
    const tk_tensor *scale;
    const tk_tensor *zero_point; /* out, in asymmetric mode only, int32: [...] */

    int32_t quant_mode;          /* a tk_quant_mode */
    int32_t group_list_type;     /* a tk_group_list_type */
    int32_t scale_is_multiplier; /* scale holds what t was multiplied by */
    int32_t block_size;          /* 32, 64 or 128 columns share a dynamic scale; 0 for the row */
    tk_scalar top_floor;         /* at least 1e-30; 1e-8 if unset */
    tk_scalar top_ceiling;       /* none if unset */
} tk_quantize_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_QUANTIZE_X,
    TK_QUANTIZE_SMOOTH_SCALES,
    TK_QUANTIZE_OFFSETS,
    TK_QUANTIZE_GROUP_INDEX,
    TK_QUANTIZE_Y,
    TK_QUANTIZE_SCALE,
    TK_QUANTIZE_ZERO_POINT
};

TK_API tk_status tk_quantize_plan(tk_plan *plan, const tk_quantize_args *args,
                                  const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_quantize(const tk_quantize_args *args, const tk_options *options,
                             tk_error *error);

#endif
