/* The checks on quant_update_scatter's arguments. */
#ifndef TILING_OPS_SCATTER_ARGUMENTS_H
#define TILING_OPS_SCATTER_ARGUMENTS_H

#include "tilekey/quant_update_scatter.h"
#include "tiling/ops/quant_update_scatter.h"

/* One cache's tensors, by their numbers. */
typedef struct cache_tensors {
    int var, updates, scales, zero_points, scale_cache;
} cache_tensors;

static inline cache_tensors tensors_of_part(int part)
{
    return part == 0
               ? (cache_tensors){SCATTER_VAR, SCATTER_UPDATES, SCATTER_SCALES, SCATTER_ZERO_POINTS,
                                 SCATTER_SCALE_CACHE}
               : (cache_tensors){SCATTER_VALUE_VAR, SCATTER_VALUE_UPDATES, SCATTER_VALUE_SCALES,
                                 SCATTER_VALUE_ZERO_POINTS, SCATTER_VALUE_SCALE_CACHE};
}

static inline int64_t axis_given(const tk_quant_update_scatter_args *args, int part)
{
    const tk_scalar *axis =
        part == 1 && args->value_axis.kind != TK_UNSET ? &args->value_axis : &args->axis;
    return axis->kind == TK_UNSET ? -2 : axis->as.integer;
}

static inline int64_t axis_of(const tk_quant_update_scatter_args *args, int part, int rank)
{
    return axis_given(args, part) + (axis_given(args, part) < 0 ? rank : 0);
}

static inline int round_mode_of(const tk_quant_update_scatter_args *args, tk_dtype var)
{
    if (args->round_mode != TK_ROUND_DEFAULT)
        return args->round_mode;
    return var == TK_HIFLOAT8 ? TK_ROUND_AWAY : TK_ROUND_EVEN;
}

extern const tk_choice tk_round_modes[];

tk_status tk_check_scatter(const view *tensors, const void *raw, demand *outputs, tk_error *error);

#endif
