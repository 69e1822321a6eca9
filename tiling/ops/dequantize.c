#include "tiling/ops/dequantize.h"

#include "tilekey/dequantize.h"

static tk_status check_factors(const view *values, const char *name, const view *q,
                               const tk_dequantize_args *args, tk_error *error)
{
    if (args->per_row)
        return tk_check_row_values(values, name, q->rank - 1, q->shape, "rows of q", error);
    if (!args->block_size)
        return tk_check_channel_values(values, name, last_length(q), error);
    demand blocks;
    require(&blocks, TK_F32, q->rank, q->shape);
    blocks.shape[q->rank - 1] = ceil_div(last_length(q), args->block_size);
    return tk_check_row_values(values, name, q->rank, blocks.shape, "blocks of q", error);
}

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_dequantize_args *args = raw;
    const view *q = &tensors[DEQUANTIZE_Q];
    if (q->rank == 0)
        return FAIL(error, TK_ERROR_SHAPE, "q has shape [], but its rank must be from 1 to %d",
                    TK_MAX_RANK);
    if (args->per_row && args->block_size)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "per_row and block_size are both set, but scales are for rows or for blocks");
    require(&outputs[DEQUANTIZE_OUT], TK_F32, q->rank, q->shape);
    TRY(check_factors(&tensors[DEQUANTIZE_SCALES], "scales", q, args, error));
    return check_factors(&tensors[DEQUANTIZE_ZERO_POINTS], "zero_points", q, args, error);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_dequantize_args *args = raw;
    const view *q = &tensors[DEQUANTIZE_Q], *out = &tensors[DEQUANTIZE_OUT];
    const view *scales = &tensors[DEQUANTIZE_SCALES],
               *zero_points = &tensors[DEQUANTIZE_ZERO_POINTS];
    const int span = args->block_size ? DEQUANTIZE_PER_BLOCK
                     : args->per_row  ? DEQUANTIZE_PER_ROW
                                      : DEQUANTIZE_PER_CHANNEL;
    const int last = q->rank - 1, factor_rank = span == DEQUANTIZE_PER_BLOCK ? q->rank : last;
    dequantize_tiling *t = (dequantize_tiling *)p->tiling;

    loops_clear(&t->rows);
    for (int d = 0; d < last; d++)
        loops_add(&t->rows, (loop){q->shape[d],
                                   {q->stride[d], out->stride[d],
                                    span ? broadcast_stride(scales, factor_rank, d) : 0,
                                    span ? broadcast_stride(zero_points, factor_rank, d) : 0}});
    p->rows = t->rows.count;
    t->block_size = args->block_size;
    if (t->block_size) {
        const int64_t reach =
            min64(t->block_size, last_length(q)); /* no further, lest it overflow */
        t->blocks = (loop){last_length(q) / t->block_size,
                           {reach * last_stride(q), reach * last_stride(out),
                            broadcast_stride(scales, q->rank, last),
                            broadcast_stride(zero_points, q->rank, last)}};
    }
    const loop inner = loops_inner(&t->rows);
    tk_describe_scaled_rows(&t->scaled, p, (const view *[]){q, out, scales, zero_points},
                            span ? PER_ROW : PER_CHANNEL, &inner, false);
    set_tuning_shape(p, tensors[DEQUANTIZE_Q].rank, tensors[DEQUANTIZE_Q].shape);
    p->key = DEQUANTIZE_KEY(q->dtype, out->dtype) |
             KEY_FIELD(DEQUANTIZE_SCALES_SHIFT, scales->dtype) |
             KEY_FIELD(DEQUANTIZE_ZERO_POINTS_SHIFT, zero_points->dtype) |
             KEY_FIELD(DEQUANTIZE_SPAN_SHIFT, span);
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
        .nanoseconds = tk_scaled_rows_nanoseconds(&t->scaled, &p->budget, t->rows.count),
    };
}

/* Every block starts each row anew, and cuts the prefetcher's streams short. */
static estimate estimate_channels(const plan *p)
{
    const dequantize_tiling *t = (const dequantize_tiling *)p->tiling;
    const double restart_ns = p->budget.costs->scaled_rows.restart;
    if (t->block_size)
        return (estimate){"a row's blocks are read together", .refused = true};
    return (estimate){
        .reason = "threads share each row, so that a few rows keep them all busy",
        .phases = 1,
        .units = ceil_div(t->scaled.channels, CHANNEL_GRAIN),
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

static const tk_attribute_info attributes[] = {
    {ARG(per_row, "scales broadcast to the rows (heads), not the channels"), TK_FLAG},
    {ARG(block_size, "or each is for this many channels"), TK_CHOICE, tk_block_size_choices},
};

static const tk_choice spans[] = {{"channel", DEQUANTIZE_PER_CHANNEL},
                                  {"row", DEQUANTIZE_PER_ROW},
                                  {"block", DEQUANTIZE_PER_BLOCK},
                                  {0}};

static const tk_key_field key_fields[] = {
    {"q", DEQUANTIZE_Q_SHIFT, 6, tk_cache_choices},
    {"out", DEQUANTIZE_OUT_SHIFT, 6, tk_float_choices},
    {"scales", DEQUANTIZE_SCALES_SHIFT, 6, tk_scale_choices},
    {"zero_points", DEQUANTIZE_ZERO_POINTS_SHIFT, 6, tk_zero_point_choices},
    {"scales_per", DEQUANTIZE_SPAN_SHIFT, 2, spans},
};

static const tiling_field tiling_fields[] = {
    {"rows", offsetof(dequantize_tiling, rows.count)},
    {"channels", offsetof(dequantize_tiling, scaled.channels)},
    {"joined_rows", offsetof(dequantize_tiling, scaled.joined)},
    {"gathered", offsetof(dequantize_tiling, scaled.gathered)},
    {"staged", offsetof(dequantize_tiling, scaled.strided)},
    {"streaming", offsetof(dequantize_tiling, scaled.streaming)},
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_dequantize_def = {
    .about = {"dequantize", "read a quantised cache back as floats", sizeof(tk_dequantize_args)},
    .number = 3,
    LIST(tensor),
    LIST(attribute),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = infer,
    .describe = describe,
};
