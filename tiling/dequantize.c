#include "tiling/dequantize.h"

#include "tilekey/dequantize.h"

static tk_status infer(const view *tensors, const void *args, demand *outputs, tk_error *error)
{
    (void)args;
    const view *q = &tensors[DEQUANTIZE_Q];
    if (q->rank == 0)
        return FAIL(error, TK_ERROR_SHAPE, "q has shape [], but its rank must be from 1 to %d",
                    TK_MAX_RANK);
    outputs[DEQUANTIZE_OUT] = demand_like(TK_F32, q->rank, q->shape);
    TRY(tk_check_channel_values(&tensors[DEQUANTIZE_SCALES], "scales", last_length(q), error));
    return tk_check_channel_values(&tensors[DEQUANTIZE_ZERO_POINTS], "zero_points", last_length(q),
                                   error);
}

static tk_status describe(plan *p, const view *tensors, const void *args, tk_error *error)
{
    (void)args, (void)error;
    const view *q = &tensors[DEQUANTIZE_Q], *out = &tensors[DEQUANTIZE_OUT];
    const view *scales = &tensors[DEQUANTIZE_SCALES],
               *zero_points = &tensors[DEQUANTIZE_ZERO_POINTS];
    dequantize_tiling *t = (dequantize_tiling *)p->tiling;
    nest_clear(&t->rows);
    for (int d = 0; d < q->rank - 1; d++)
        nest_add(&t->rows, (loop){q->shape[d], {q->step[d], out->step[d]}});
    tk_describe_affine(&t->affine, p, q, out, scales, zero_points, nest_inner(&t->rows), false);
    p->key = DEQUANTIZE_KEY(q->dtype, out->dtype) |
             KEY_FIELD(DEQUANTIZE_SCALES_SHIFT, scales->dtype) |
             KEY_FIELD(DEQUANTIZE_ZERO_POINTS_SHIFT, zero_points->dtype);
    return TK_OK;
}

/* ---- Splits ---- */

static estimate estimate_rows(const plan *p)
{
    const dequantize_tiling *t = (const dequantize_tiling *)p->tiling;
    return (estimate){
        .reason = "each block reads and writes one stretch of memory",
        .phases = 1,
        .units = t->rows.count,
        .nanoseconds = tk_affine_nanoseconds(&t->affine, &p->budget, t->rows.count),
    };
}

/* Every block starts each row anew, and cuts the prefetcher's streams short. */
static estimate estimate_channels(const plan *p)
{
    const dequantize_tiling *t = (const dequantize_tiling *)p->tiling;
    const double restart_ns = 10;
    return (estimate){
        .reason = "threads share each row, so that a few rows keep them all busy",
        .phases = 1,
        .units = ceil_div(t->affine.channels, CHANNEL_GRAIN),
        .nanoseconds =
            estimate_rows(p).nanoseconds + restart_ns * (double)t->rows.count * p->budget.threads,
    };
}

static const split splits[] = {
    [DEQUANTIZE_ROWS] = {{"rows", "a block takes whole rows"}, "rows", estimate_rows},
    [DEQUANTIZE_CHANNELS] = {{"channels", "blocks share each row, for a few long rows"},
                             "strips of 64 channels",
                             estimate_channels},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_dequantize_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(q, "[..., channels]"), CACHE_DTYPES, TK_INPUT},
    {ARG(scales, "one for each channel, or one"), SCALE_DTYPES, TK_INPUT},
    {ARG(zero_points, "one for each channel, or one"), ZERO_POINT_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(out, "the shape of q"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_key_field key_fields[] = {
    {"q", DEQUANTIZE_Q_SHIFT, 6, tk_cache_choices},
    {"out", DEQUANTIZE_OUT_SHIFT, 6, tk_float_choices},
    {"scales", DEQUANTIZE_SCALES_SHIFT, 6, tk_scale_choices},
    {"zero_points", DEQUANTIZE_ZERO_POINTS_SHIFT, 6, tk_zero_point_choices},
};

static const tiling_field tiling_fields[] = {
    {"rows", offsetof(dequantize_tiling, rows.count)},
    {"channels", offsetof(dequantize_tiling, affine.channels)},
    {"joined_rows", offsetof(dequantize_tiling, affine.joined)},
    {"gathered", offsetof(dequantize_tiling, affine.gathered)},
    {"streaming", offsetof(dequantize_tiling, affine.streaming)},
};

const operator_def tk_dequantize_def = {
    .about = {"dequantize", "read a quantised cache back as floats", sizeof(tk_dequantize_args)},
    .number = 3,
    .shape_tensor = DEQUANTIZE_Q,
    LIST(tensor),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = infer,
    .describe = describe,
};
