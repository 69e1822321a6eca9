#include "tiling/ops/scatter_arguments.h"

#include <stdio.h>

extern const operator_def tk_quant_update_scatter_def;

const tk_choice tk_round_modes[] = {{"default", TK_ROUND_DEFAULT},
                                    {"rint", TK_ROUND_EVEN},
                                    {"round", TK_ROUND_AWAY},
                                    {"hybrid", TK_ROUND_HYBRID},
                                    {0}};

static const char *name_of(int tensor)
{
    return tk_quant_update_scatter_def.tensors[tensor].name;
}

/* ---- Attributes ---- */

/* `.axis = 1` compiles, and sets the kind of a number whose value is 0. */
#define IN_C "; in C, set it with tk_integer()"

static inline tk_status check_integer(tk_scalar number, const char *name, tk_error *error)
{
    if (number.kind == TK_REAL)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s is the real number %g, but it must be an integer%s", name, number.as.real,
                    number.as.real == 0 ? IN_C : "");
    return TK_OK;
}

/* A setting that the call would ignore is an error. */
static tk_status check_attributes(const view *tensors, const tk_quant_update_scatter_args *args,
                                  tk_error *error)
{
    const tk_dtype var = tensors[SCATTER_VAR].dtype;
    TRY(check_integer(args->axis, "axis", error));
    TRY(check_integer(args->value_axis, "value_axis", error));
    TRY(check_integer(args->skip_slot, "skip_slot", error));
    if ((round_mode_of(args, var) == TK_ROUND_EVEN) == (var == TK_HIFLOAT8))
        return FAIL(error, TK_ERROR_ARGUMENT, "round_mode is %s, but %s takes %s",
                    tk_round_modes[args->round_mode].name, dtype_name(var),
                    var == TK_HIFLOAT8 ? "round or hybrid" : "only rint");
    if (UNSCALED_CACHE_DTYPES >> var & 1 && (args->per_row || args->reciprocal_scale))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "per_row or reciprocal_scale is set, but %s takes no scales", dtype_name(var));
    if (args->skip_slot.kind != TK_UNSET && !args->paged)
        return FAIL(error, TK_ERROR_ARGUMENT, "skip_slot is set, but only a paged call has slots");
    if (args->value_axis.kind != TK_UNSET && !present(&tensors[SCATTER_VALUE_VAR]))
        return FAIL(error, TK_ERROR_ARGUMENT, "value_axis is set, but there is no value_var");
    return tk_check_absmax_bounds(
        args->top_floor, args->top_ceiling,
        present(&tensors[SCATTER_SCALE_CACHE]) ? NULL : "there is no scale_cache", error);
}

/* ---- One cache ---- */

static inline bool updates_fit(const view *updates, const view *var, int64_t axis, bool paged)
{
    bool fits = updates->rank == var->rank - paged;
    for (int d = 1; fits && d < var->rank; d++)
        fits = d == axis ? paged || updates->shape[d] <= var->shape[d]
                         : updates->shape[d - (paged && d > axis)] == var->shape[d];
    return fits;
}

/* The settings under which the updates would fit, if there are any. */
static phrase likely_fix(const view *updates, const view *var, bool paged)
{
    const bool as_paged = updates->rank < var->rank;
    phrase fix = {""};
    for (int axis = 1; axis < var->rank - 1; axis++)
        if (updates_fit(updates, var, axis, as_paged))
            snprintf(fix.text, sizeof fix.text, "; it would fit with %saxis %d",
                     as_paged == paged ? ""
                     : paged           ? "paged unset and "
                                       : "paged set and ",
                     axis);
    return fix;
}

static inline tk_status check_updates(const view *tensors, cache_tensors of, int64_t axis,
                                      bool paged, tk_error *error)
{
    const view *var = &tensors[of.var], *updates = &tensors[of.updates];
    if (!updates_fit(updates, var, axis, paged))
        return FAIL(error, TK_ERROR_SHAPE,
                    "%s has shape %s, but it must be as %s, %s, except in dimension 0 and for %s "
                    "axis %" PRId64 "%s",
                    name_of(of.updates), SHAPE_OF(updates), name_of(of.var), SHAPE_OF(var),
                    paged ? "having no" : "being no longer along", axis,
                    likely_fix(updates, var, paged).text);
    return TK_OK;
}

static inline tk_status check_factors(const view *tensors, int which, const view *updates,
                                      bool per_row, tk_error *error)
{
    if (!present(&tensors[which]))
        return TK_OK;
    return per_row ? tk_check_row_values(&tensors[which], name_of(which), updates->rank - 1,
                                         updates->shape, "rows of the updates", error)
                   : tk_check_channel_values(&tensors[which], name_of(which), last_length(updates),
                                             error);
}

static inline tk_status check_scales(const view *tensors, cache_tensors of, bool per_row,
                                     tk_error *error)
{
    const view *var = &tensors[of.var], *cache = &tensors[of.scale_cache];
    if (UNSCALED_CACHE_DTYPES >> var->dtype & 1)
        return present(cache) || present(&tensors[of.scales]) || present(&tensors[of.zero_points])
                   ? FAIL(error, TK_ERROR_ARGUMENT,
                          "%s is %s, which takes no scales, zero points or scale cache",
                          name_of(of.var), dtype_name(var->dtype))
                   : TK_OK;
    if (present(cache) == present(&tensors[of.scales]))
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is %s, but a call takes either it or %s",
                    name_of(of.scales), present(cache) ? "given too" : "missing",
                    name_of(of.scale_cache));
    if (!present(cache)) {
        TRY(check_factors(tensors, of.scales, &tensors[of.updates], per_row, error));
        return check_factors(tensors, of.zero_points, &tensors[of.updates], per_row, error);
    }
    if (present(&tensors[of.zero_points]))
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is given, but the scales of a %s are symmetric",
                    name_of(of.zero_points), name_of(of.scale_cache));
    if (!has_shape(cache, var->rank - 1, var->shape))
        return FAIL(error, TK_ERROR_SHAPE,
                    "%s has shape %s, but it must be that of %s without the last dimension, %s",
                    name_of(of.scale_cache), SHAPE_OF(cache), name_of(of.var),
                    tk_shape_phrase(var->rank - 1, var->shape).text);
    return TK_OK;
}

static tk_status check_part(const view *tensors, const tk_quant_update_scatter_args *args, int part,
                            tk_error *error)
{
    const cache_tensors of = tensors_of_part(part);
    const view *var = &tensors[of.var];
    if (var->rank < 3)
        return FAIL(error, TK_ERROR_SHAPE, "%s has shape %s, but its rank must be from 3 to %d",
                    name_of(of.var), SHAPE_OF(var), TK_MAX_RANK);
    const int64_t axis = axis_of(args, part, var->rank);
    if (axis < 1 || axis > var->rank - 2)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s is %" PRId64
                    ", but for rank %d it must be from 1 to %d, or from %d to -2%s",
                    part ? "value_axis" : "axis", axis_given(args, part), var->rank, var->rank - 2,
                    1 - var->rank, axis == 0 ? IN_C : "");
    TRY(check_updates(tensors, of, axis, args->paged != 0, error));
    return check_scales(tensors, of, args->per_row != 0, error);
}

/* ---- The second cache, and the indices ---- */

static tk_status check_alike(const view *tensors, int second, int first, tk_error *error)
{
    const view *a = &tensors[first], *b = &tensors[second];
    if (present(a) != present(b))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s is %s, but %s is not, and both caches must have the same", name_of(second),
                    present(b) ? "given" : "missing", name_of(first));
    if (a->dtype != b->dtype)
        return FAIL(error, TK_ERROR_DTYPE, "%s is %s, but it must be %s, as %s is", name_of(second),
                    dtype_name(b->dtype), dtype_name(a->dtype), name_of(first));
    return TK_OK;
}

static tk_status check_same_places(const view *tensors, int second, int first,
                                   const tk_quant_update_scatter_args *args, bool has_axis,
                                   tk_error *error)
{
    const view *a = &tensors[first], *b = &tensors[second];
    if (a->shape[0] == b->shape[0] &&
        (!has_axis || a->shape[axis_of(args, 0, a->rank)] == b->shape[axis_of(args, 1, b->rank)]))
        return TK_OK;
    return FAIL(error, TK_ERROR_SHAPE, "%s has shape %s, but in dimension 0%s it must be as %s, %s",
                name_of(second), SHAPE_OF(b), has_axis ? " and along its axis" : "", name_of(first),
                SHAPE_OF(a));
}

static tk_status check_values(const view *tensors, const tk_quant_update_scatter_args *args,
                              tk_error *error)
{
    if (!present(&tensors[SCATTER_VALUE_VAR])) {
        for (int i = SCATTER_VALUE_UPDATES; i <= SCATTER_VALUE_SCALE_CACHE; i++)
            if (present(&tensors[i]))
                return FAIL(error, TK_ERROR_ARGUMENT, "%s is given, but there is no value_var",
                            name_of(i));
        return TK_OK;
    }
    if (!(UNSCALED_CACHE_DTYPES >> tensors[SCATTER_VAR].dtype &
          UNSCALED_CACHE_DTYPES >> tensors[SCATTER_VALUE_VAR].dtype & 1))
        TRY(check_alike(tensors, SCATTER_VALUE_VAR, SCATTER_VAR, error));
    TRY(check_alike(tensors, SCATTER_VALUE_UPDATES, SCATTER_UPDATES, error));
    TRY(check_alike(tensors, SCATTER_VALUE_SCALE_CACHE, SCATTER_SCALE_CACHE, error));
    TRY(check_part(tensors, args, 1, error));
    TRY(check_same_places(tensors, SCATTER_VALUE_VAR, SCATTER_VAR, args, true, error));
    return check_same_places(tensors, SCATTER_VALUE_UPDATES, SCATTER_UPDATES, args, !args->paged,
                             error);
}

static tk_status check_indices(const view *indices, int64_t updates, int64_t batches,
                               tk_error *error)
{
    const int64_t pairs[] = {updates, 2};
    if (!has_shape(indices, 1, pairs) && !has_shape(indices, 2, pairs))
        return FAIL(error, TK_ERROR_SHAPE,
                    "indices has shape %s, but for these updates it must be [%" PRId64
                    "] or [%" PRId64 ", 2]",
                    SHAPE_OF(indices), updates, updates);
    if (indices->rank == 1 && updates > batches)
        return FAIL(error, TK_ERROR_SHAPE,
                    "indices of rank 1 send update i to batch i, but there are %" PRId64
                    " updates and var has %" PRId64 " batches",
                    updates, batches);
    return TK_OK;
}

tk_status tk_check_scatter(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    (void)outputs;
    const tk_quant_update_scatter_args *args = raw;
    TRY(check_attributes(tensors, args, error));
    TRY(check_part(tensors, args, 0, error));
    TRY(check_values(tensors, args, error));

    const view *indices = &tensors[SCATTER_INDICES];
    const int64_t updates = tensors[SCATTER_UPDATES].shape[0];
    if (!args->paged)
        return check_indices(indices, updates, tensors[SCATTER_VAR].shape[0], error);
    if (indices->rank != 1 || indices->shape[0] > updates)
        return FAIL(error, TK_ERROR_SHAPE,
                    "indices has shape %s, but slots have rank 1, and are no more than the %" PRId64
                    " tokens of the updates",
                    SHAPE_OF(indices), updates);
    return TK_OK;
}
