#include "tests/reference/reference.h"

static float channel_value(const tk_tensor *values, int64_t channel)
{
    return (float)get_number(values, channel % element_count(values));
}

void reference_quant_update_scatter(const void *arguments)
{
    const tk_quant_update_scatter_args *args = arguments;
    const tk_tensor *var = args->var, *updates = args->updates;
    const int rank = var->rank;
    const int64_t axis = ((args->axis.kind ? args->axis.as.integer : -2) + rank) % rank;

    for (int64_t i = 0; i < element_count(updates); i++) {
        int64_t index[TK_MAX_RANK] = {0}, rest = i, place = 0;
        for (int d = rank - 1; d >= 0; rest /= updates->shape[d--])
            index[d] = rest % updates->shape[d];
        const int64_t update = index[0], channel = i % var->shape[rank - 1];
        if (args->indices->rank == 2)
            index[0] = get_integer(args->indices, 2 * update);
        index[axis] +=
            get_integer(args->indices, args->indices->rank == 2 ? 2 * update + 1 : update);
        for (int d = 0; d < rank; d++)
            place = place * var->shape[d] + index[d];

        const float u = (float)get_number(updates, i),
                    scale = channel_value(args->quant_scales, channel);
        float v = args->reciprocal_scale ? u * scale : u / scale;
        if (args->quant_zero_points)
            v += channel_value(args->quant_zero_points, channel);
        set_bits(var, place,
                 args->round_mode == TK_ROUND_HYBRID ? encode_hifloat8(v, true)
                                                     : encode(var->dtype, v));
    }
}
