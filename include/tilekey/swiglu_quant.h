/* The middle of a transformer's MLP: gate, multiply, smooth and quantise, in one pass.
 *
 *     t = a / (1 + exp(-a)) * b * smooth_scales[group]       a and b are the halves of a row of x
 *     dynamic:  top = max(the row's largest |t|, 1e-8)       Q is 127 for int8 and 7 for int4
 *               y = round(t * (Q / top)),  scale = top / Q
 *     static:   y = round(t + offsets[group])
 *
 * Rounding is to nearest even, and saturates. In dynamic mode a row with a NaN or an infinite t
 * gets scale NaN and y 0; in static mode a NaN becomes 0. */
#ifndef TILEKEY_SWIGLU_QUANT_H
#define TILEKEY_SWIGLU_QUANT_H

#include "plan.h"

typedef enum tk_quant_mode { TK_DYNAMIC = 0, TK_STATIC = 1 } tk_quant_mode;

typedef enum tk_group_list_type {
    TK_CUMSUM = 0, /* running totals of rows */
    TK_COUNT = 1,  /* rows in each group */
} tk_group_list_type;

typedef struct tk_swiglu_quant_args {
    size_t size;        /* sizeof(tk_swiglu_quant_args) */
    const tk_tensor *x; /* f32, f16, bf16: [..., 2N] */

    /* Optional, f32: [G, N] per channel or [G] per tensor. Without groups G is 1, and [N] is
     * taken as [1, N]. Offsets are for static mode; where both are given, their shapes agree. */
    const tk_tensor *smooth_scales;
    const tk_tensor *offsets;

    /* Optional, int32, int64: [G]. Groups are consecutive runs of rows, and may be empty. Rows
     * past the last group get no smoothing and no offset. */
    const tk_tensor *group_index;

    const tk_tensor *y;     /* out, int8 or int4: [..., N] */
    const tk_tensor *scale; /* out, in dynamic mode only, f32: [...] */

    int32_t quant_mode;          /* a tk_quant_mode */
    int32_t group_list_type;     /* a tk_group_list_type */
    int32_t activate_right;      /* a is the right half and b the left */
    int32_t scale_is_multiplier; /* scale holds Q / top */
} tk_swiglu_quant_args;

TK_API tk_status tk_swiglu_quant_plan(tk_plan *plan, const tk_swiglu_quant_args *args,
                                      const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_swiglu_quant(const tk_swiglu_quant_args *args, const tk_options *options,
                                 tk_error *error);

#endif
