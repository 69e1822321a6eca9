#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/reference/reference.h"

typedef struct cache {
    const tk_tensor *var, *updates, *scales, *zero_points, *scale_cache;
    tk_scalar axis;
} cache;

/* The number of the row of var that a row of the updates goes to, or -1. */
static int64_t destination_of(const tk_quant_update_scatter_args *args, const cache *c,
                              const int64_t *from)
{
    const tk_tensor *var = c->var, *indices = args->indices;
    const int64_t axis = ((c->axis.kind ? c->axis.as.integer : -2) + var->rank) % var->rank;
    int64_t to[TK_MAX_RANK] = {0}, place = 0;
    for (int d = 0; d < var->rank; d++)
        to[d] = from[d - (args->paged && d > axis)];
    if (args->paged) {
        const int64_t slot = from[0] < indices->shape[0] ? get_integer(indices, from[0]) : -1;
        if (slot < 0 || (args->skip_slot.kind && slot == args->skip_slot.as.integer))
            return -1;
        to[0] = slot / var->shape[axis];
        to[axis] = slot % var->shape[axis];
    } else if (indices->rank == 2) {
        to[0] = get_integer(indices, 2 * from[0]);
        to[axis] += get_integer(indices, 2 * from[0] + 1);
    } else {
        to[axis] += get_integer(indices, from[0]);
    }
    for (int d = 0; d < var->rank - 1; d++)
        place = place * var->shape[d] + to[d];
    return place;
}

static float factor(const tk_quant_update_scatter_args *args, const cache *c,
                    const tk_tensor *values, const int64_t *from, int64_t channel)
{
    return args->per_row ? get_broadcast(values, c->updates->rank - 1, from)
                         : (float)get_number(values, channel % element_count(values));
}

static void scale_row(const tk_quant_update_scatter_args *args, const cache *c, float *u,
                      int64_t channels, const int64_t *from, int64_t place)
{
    if (c->scale_cache) {
        const float q = reference_q(c->var->dtype),
                    absmax = reference_absmax(u, channels, args->top_floor, args->top_ceiling);
        set_number(c->scale_cache, place, args->reciprocal_scale ? q / absmax : absmax / q);
        for (int64_t i = 0; i < channels; i++)
            u[i] = isnan(absmax) ? 0 : u[i] * (q / absmax);
        return;
    }
    for (int64_t i = 0; c->scales && i < channels; i++) {
        const float scale = factor(args, c, c->scales, from, i);
        u[i] = args->reciprocal_scale ? u[i] * scale : u[i] / scale;
        if (c->zero_points)
            u[i] += factor(args, c, c->zero_points, from, i);
    }
}

/* ggml's roundings. Where its result is not defined, the codes are those of 0. */
static void write_block(uint8_t *block, tk_dtype dtype, const float *u)
{
    float extreme = 0;
    bool finite = true;
    for (int i = 0; i < 32; i++) {
        extreme = fabsf(u[i]) > fabsf(extreme) ? u[i] : extreme;
        finite &= isfinite(u[i]) != 0;
    }
    const float d = dtype == TK_Q8_0 ? fabsf(extreme) / 127 : extreme / -8,
                multiplier = dtype == TK_Q8_0 ? 127 / fabsf(extreme) : 1 / d;
    set_number(&(const tk_tensor){block, TK_F16}, 0, finite ? d : NAN);
    memset(block + 2, 0, 16);
    for (int i = 0; i < 32; i++) {
        const float v = finite && isfinite(multiplier) ? u[i] * multiplier : 0;
        if (dtype == TK_Q8_0)
            block[2 + i] = (uint8_t)encode(TK_INT8, v);
        else
            block[2 + i % 16] |= (uint8_t)((int)fminf(15, v + 8.5f) << i / 16 * 4);
    }
}

static void scatter(const tk_quant_update_scatter_args *args, cache c)
{
    tk_tensor rows = *c.updates;
    const int64_t channels = rows.shape[--rows.rank];
    float *u = calloc((size_t)channels + 1, sizeof *u);
    for (int64_t row = 0; u && row < element_count(&rows); row++) {
        int64_t from[TK_MAX_RANK] = {0};
        index_of_element(from, &rows, row);
        const int64_t place = destination_of(args, &c, from);
        if (place < 0)
            continue;
        for (int64_t i = 0; i < channels; i++)
            u[i] = (float)get_number(c.updates, row * channels + i);
        scale_row(args, &c, u, channels, from, place);
        const bool blocks = tk_dtype_about(c.var->dtype)->elements > 1;
        for (int64_t i = 0; blocks && i < channels; i += 32)
            write_block(element_at(c.var, place * channels + i), c.var->dtype, u + i);
        for (int64_t i = 0; !blocks && i < channels; i++)
            set_bits(c.var, place * channels + i,
                     args->round_mode == TK_ROUND_HYBRID ? encode_hifloat8(u[i], true)
                                                         : encode(c.var->dtype, u[i]));
    }
    free(u);
}

void reference_quant_update_scatter(const void *arguments)
{
    const tk_quant_update_scatter_args *a = arguments;
    scatter(a, (cache){a->var, a->updates, a->quant_scales, a->quant_zero_points, a->scale_cache,
                       a->axis});
    if (a->value_var)
        scatter(a, (cache){a->value_var, a->value_updates, a->value_quant_scales,
                           a->value_quant_zero_points, a->value_scale_cache,
                           a->value_axis.kind ? a->value_axis : a->axis});
}
