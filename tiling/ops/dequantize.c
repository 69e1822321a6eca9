#include "tiling/ops/dequantize.h"

#include "tilekey/dequantize.h"

static tk_status check_factors(const view *values, const char *name, const view *q,
                               const tk_dequantize_args *args, tk_error *error)
{
    if (args->per_row)
        return tk_check_row_values(values, name, q->rank - 1, q->shape, "rows of q", error);
    if (!args->block_size) {
        const tk_status status = tk_check_channel_values(values, name, last_length(q), error);
        if (status != TK_OK &&
            tk_check_row_values(values, name, q->rank - 1, q->shape, "", NULL) == TK_OK)
            return FAIL(error, status,
                        "%s has shape %s, which is not one for each of the %" PRId64
                        " channels; if they are for rows, set per_row",
                        name, SHAPE_OF(values), last_length(q));
        return status;
    }
    demand blocks;
    require(&blocks, TK_F32, q->rank, q->shape);
    blocks.shape[q->rank - 1] = ceil_div(last_length(q), args->block_size);
    return tk_check_row_values(values, name, q->rank, blocks.shape, "blocks of q", error);
}

static bool holds_scales(const view *q)
{
    return GGML_DTYPES >> q->dtype & 1;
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
    const bool scaled = present(&tensors[DEQUANTIZE_SCALES]);
    if (holds_scales(q))
        return scaled || present(&tensors[DEQUANTIZE_ZERO_POINTS]) || args->per_row ||
                       args->block_size
                   ? FAIL(error, TK_ERROR_ARGUMENT,
                          "q is %s, which holds its own scales, and takes no scales, zero_points, "
                          "per_row or block_size",
                          dtype_name(q->dtype))
                   : TK_OK;
    if (!scaled)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "scales is missing, but %s needs them; only q8_0 and q8_K hold their own",
                    dtype_name(q->dtype));
    TRY(check_factors(&tensors[DEQUANTIZE_SCALES], "scales", q, args, error));
    return check_factors(&tensors[DEQUANTIZE_ZERO_POINTS], "zero_points", q, args, error);
}

/* ggml's blocks, as a tensor of scales: each starts with its own. */
static view scales_within(const view *q)
{
    view scales = *q;
    scales.dtype = q->dtype == TK_Q8_0 ? TK_F16 : TK_F32;
    return scales;
}

/* A packed row as the feeder gets it. */
static view codes_within(const view *q)
{
    view codes = *q;
    codes.dtype = TK_INT8;
    codes.stride[q->rank - 1] = 1;
    return codes;
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_dequantize_args *args = raw;
    const view *q = &tensors[DEQUANTIZE_Q], *out = &tensors[DEQUANTIZE_OUT];
    const view *scales = &tensors[DEQUANTIZE_SCALES],
               *zero_points = &tensors[DEQUANTIZE_ZERO_POINTS];
    const tk_dtype given = q->dtype, given_scales = scales->dtype;
    dequantize_tiling *t = (dequantize_tiling *)p->tiling;
    t->q = given;
    t->block_size = holds_scales(q) ? dtype_table[given].elements : args->block_size;
    view codes, own_scales;
    if (holds_scales(q)) {
        own_scales = scales_within(q);
        scales = &own_scales;
    }
    if (dtype_table[given].elements > 1) {
        codes = codes_within(q);
        q = &codes;
    }
    const int span = t->block_size   ? DEQUANTIZE_PER_BLOCK
                     : args->per_row ? DEQUANTIZE_PER_ROW
                                     : DEQUANTIZE_PER_CHANNEL;
    const int last = q->rank - 1, factor_rank = span == DEQUANTIZE_PER_BLOCK ? q->rank : last;

    loops_clear(&t->rows);
    for (int d = 0; d < last; d++)
        loops_add(&t->rows, (loop){q->shape[d],
                                   {q->stride[d], out->stride[d],
                                    span ? broadcast_stride(scales, factor_rank, d) : 0,
                                    span ? broadcast_stride(zero_points, factor_rank, d) : 0}});
    p->rows = t->rows.count;
    if (t->block_size) {
        const int64_t reach =
            min64(t->block_size, last_length(q)); /* no further, lest it overflow */
        t->blocks = (loop){last_length(q) / t->block_size,
                           {reach * last_stride(q), reach * last_stride(out),
                            broadcast_stride(scales, q->rank, last),
                            broadcast_stride(zero_points, q->rank, last)}};
        if (scales == &own_scales)
            t->blocks.stride[AT_SRC] = dtype_bytes(given);
    }
    const loop inner = loops_inner(&t->rows);
    tk_describe_scaled_rows(&t->scaled, p, (const view *[]){q, out, scales, zero_points},
                            span ? PER_ROW : PER_CHANNEL, &inner, false);
    set_tuning_shape(p, tensors[DEQUANTIZE_Q].rank, tensors[DEQUANTIZE_Q].shape);
    p->key = DEQUANTIZE_KEY(given, out->dtype) | KEY_FIELD(DEQUANTIZE_SCALES_SHIFT, given_scales) |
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
        .nanoseconds = estimate_rows(p).nanoseconds,
        .shared_nanoseconds = 2 * restart_ns * (double)t->rows.count,
    };
}

static const split splits[] = {
    [DEQUANTIZE_ROWS] = {{"rows", "a block takes whole rows"},
                         "rows",
                         estimate_rows,
                         .runs_in = PIECES},
    [DEQUANTIZE_CHANNELS] = {{"channels", "blocks share each row, for a few long rows"},
                             "strips of 64 channels",
                             estimate_channels},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_dequantize_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(q, "[..., channels]"), CACHE_DTYPES | DTYPE(UINT8) | DTYPE(INT4) | GGML_DTYPES, TK_INPUT},
    {ARG(scales, "one for each channel, or one"), FLOAT_DTYPES, TK_INPUT, .optional = true},
    {ARG(zero_points, "one for each channel, or one"), ZERO_POINT_DTYPES | DTYPE(F32), TK_INPUT,
     .optional = true},
    {ARG(out, "the shape of q"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    {ARG(per_row, "scales broadcast to the rows (heads), not the channels"), TK_FLAG},
    {ARG(block_size, "or each is for this many channels"), TK_CHOICE, tk_block_size_choices},
};

static const tk_choice q_dtypes[] = {
    {"int8", TK_INT8},         {"e4m3fn", TK_E4M3FN}, {"e5m2", TK_E5M2},
    {"hifloat8", TK_HIFLOAT8}, {"uint8", TK_UINT8},   {"int4", TK_INT4},
    {"q8_0", TK_Q8_0},         {"q8_K", TK_Q8_K},     {0}};
static const tk_choice scale_dtypes[] = {
    {"f32", TK_F32}, {"bf16", TK_BF16}, {"f16", TK_F16}, {"none", TK_NO_DTYPE}, {0}};
static const tk_choice zero_point_dtypes[] = {
    {"none", TK_NO_DTYPE}, {"int32", TK_INT32}, {"bf16", TK_BF16}, {"f32", TK_F32}, {0}};
static const tk_choice spans[] = {{"channel", DEQUANTIZE_PER_CHANNEL},
                                  {"row", DEQUANTIZE_PER_ROW},
                                  {"block", DEQUANTIZE_PER_BLOCK},
                                  {0}};

static const tk_key_field key_fields[] = {
    {"q", DEQUANTIZE_Q_SHIFT, 6, q_dtypes},
    {"out", DEQUANTIZE_OUT_SHIFT, 6, tk_float_choices},
    {"scales", DEQUANTIZE_SCALES_SHIFT, 6, scale_dtypes},
    {"zero_points", DEQUANTIZE_ZERO_POINTS_SHIFT, 6, zero_point_dtypes},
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
    .about = {"dequantize", "read quantised values back as floats", sizeof(tk_dequantize_args)},
    .number = 3,
    OWN_PARTS,
};
