/* The key, tiling struct and split of the norms, which extend the quantiser's. */
#ifndef TILING_SHARED_NORM_H
#define TILING_SHARED_NORM_H

#include "tiling/shared/operand.h"
#include "tiling/shared/row_quant.h"

enum { NORM_WEIGHT = QUANT_ZERO_POINT + 1, NORM_RESIDUAL, NORM_BIAS };

enum { NORM_WEIGHT_SHIFT = QUANT_PAIRED_SHIFT + 1, NORM_RESIDUAL_SHIFT = NORM_WEIGHT_SHIFT + 2 };

/* Element i of a row goes to partial sum i mod this. */
enum { NORM_SUMS = 64 };

/* One row of a tensor of any rank, as a vector. */
static inline operand row_of(const view *v)
{
    return (operand){v->dtype, {present(v) ? last_stride(v) : 0}};
}

typedef struct norm_tiling {
    row_quant_tiling quant; /* its loops walk x as operand a, and the residual as b */
    operand x, residual;
    float eps;
    int64_t v_offset, v_row_bytes; /* each worker's row of f32, in the workspace */
} norm_tiling;

/* x has been checked to have a last dimension. */
tk_status tk_infer_norm(const view *tensors, tk_scalar eps, const row_quant_call *call,
                        demand *outputs, tk_error *error);

/* `passes` is how many sums the norm takes over a row. */
void tk_describe_norm(plan *p, const view *tensors, double eps, int passes,
                      const row_quant_call *call);

extern const split tk_norm_splits[1];
extern const tk_choice tk_residual_dtypes[];

// clang-format off
#define NORM_KEY_FIELDS \
    ROW_QUANT_KEY_FIELDS(tk_row_quant_or_float_dtypes), \
    {"weight", NORM_WEIGHT_SHIFT, 2, tk_float_choices}, \
    {"residual", NORM_RESIDUAL_SHIFT, 2, tk_residual_dtypes}

#define NORM_LISTS \
    .splits = tk_norm_splits, .split_count = COUNT_OF(tk_norm_splits), \
    .tiling_fields = tk_row_quant_tiling_fields, .tiling_field_count = QUANT_TILING_FIELDS
// clang-format on

#endif
