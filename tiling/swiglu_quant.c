#include "tiling/swiglu_quant.h"

#include "tilekey/swiglu_quant.h"

/* ---- Arguments ---- */

/* FACTORS_NONE if the shape is neither form. */
static factor_form form_of(const view *factors, int64_t groups, int64_t columns, bool grouped)
{
    if (has_shape(factors, 1, &groups) || (!grouped && factors->rank == 0))
        return FACTORS_TENSOR;
    if (has_shape(factors, 2, (const int64_t[]){groups, columns}) ||
        (!grouped && has_shape(factors, 1, &columns)))
        return FACTORS_CHANNEL;
    return FACTORS_NONE;
}

static factor_form factors_in(const view *tensors, int which)
{
    const view *list = &tensors[SWIGLU_GROUPS];
    if (!present(&tensors[which]))
        return FACTORS_NONE;
    return form_of(&tensors[which], present(list) ? list->elements : 1,
                   last_length(&tensors[SWIGLU_X]) / 2, present(list));
}

static tk_status check_factors(const view *tensors, int which, const char *name, tk_error *error)
{
    if (!present(&tensors[which]) || factors_in(tensors, which) != FACTORS_NONE)
        return TK_OK;
    const view *list = &tensors[SWIGLU_GROUPS];
    const int64_t groups = present(list) ? list->elements : 1;
    return FAIL(error, TK_ERROR_SHAPE,
                "%s has shape %s, but %s it must be [%" PRId64 ", %" PRId64
                "] (per channel) or [%" PRId64 "] (per tensor)",
                name, SHAPE_OF(&tensors[which]),
                present(list) ? "for this group_index" : "without group_index", groups,
                last_length(&tensors[SWIGLU_X]) / 2, groups);
}

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_swiglu_quant_args *args = raw;
    const view *x = &tensors[SWIGLU_X], *list = &tensors[SWIGLU_GROUPS];
    const view *smooth = &tensors[SWIGLU_SMOOTH], *offsets = &tensors[SWIGLU_OFFSETS];
    if (x->rank == 0 || last_length(x) % 2 != 0)
        return FAIL(error, TK_ERROR_SHAPE,
                    "x has shape %s, but it needs an even last dimension, for its two halves",
                    SHAPE_OF(x));
    if (present(list) && list->rank != 1)
        return FAIL(error, TK_ERROR_SHAPE, "group_index has shape %s, but it must have rank 1",
                    SHAPE_OF(list));
    if (present(offsets) && args->quant_mode != TK_STATIC)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "offsets is given with quant_mode dynamic, but only static takes offsets");
    TRY(check_factors(tensors, SWIGLU_SMOOTH, "smooth_scales", error));
    TRY(check_factors(tensors, SWIGLU_OFFSETS, "offsets", error));
    if (present(smooth) && present(offsets) && smooth->elements != offsets->elements)
        return FAIL(error, TK_ERROR_SHAPE,
                    "offsets has shape %s, but it must have that of smooth_scales, %s",
                    SHAPE_OF(offsets), SHAPE_OF(smooth));

    outputs[SWIGLU_Y] = demand_like(TK_INT8, x->rank, x->shape);
    outputs[SWIGLU_Y].shape[x->rank - 1] /= 2;
    outputs[SWIGLU_SCALE] = demand_like(TK_F32, x->rank - 1, x->shape);
    if (args->quant_mode == TK_STATIC)
        outputs[SWIGLU_SCALE].presence = DEMAND_ABSENT;
    return TK_OK;
}

/* ---- The key, and what every split shares ---- */

static factor_layout layout_of(const view *tensors, int which)
{
    const view *v = &tensors[which];
    return (factor_layout){
        .given = present(v),
        .group_step = present(v) && present(&tensors[SWIGLU_GROUPS]) ? v->step[0] : 0,
        .column_step = factors_in(tensors, which) == FACTORS_CHANNEL ? last_step(v) : 4,
    };
}

static uint64_t key_of(const swiglu_tiling *t)
{
    const int source = t->source == TK_F16    ? SWIGLU_FROM_F16
                       : t->source == TK_BF16 ? SWIGLU_FROM_BF16
                                              : SWIGLU_FROM_F32;
    const int mode = t->dynamic                      ? SWIGLU_DYNAMIC
                     : t->factors == FACTORS_CHANNEL ? SWIGLU_STATIC_CHANNEL
                                                     : SWIGLU_STATIC_TENSOR;
    return SWIGLU_KEY(source, mode, t->target, t->factors);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_swiglu_quant_args *args = raw;
    const view *x = &tensors[SWIGLU_X], *y = &tensors[SWIGLU_Y], *list = &tensors[SWIGLU_GROUPS];
    swiglu_tiling *t = (swiglu_tiling *)p->tiling;

    t->dynamic = args->quant_mode == TK_DYNAMIC;
    t->scale_is_multiplier = args->scale_is_multiplier != 0;
    t->source = x->dtype;
    t->target = y->dtype;
    t->columns = last_length(y);
    t->x_step = last_step(x);
    t->y_step = last_step(y);
    t->gate_offset = args->activate_right ? t->columns * t->x_step : 0;
    t->up_offset = args->activate_right ? 0 : t->columns * t->x_step;

    nest_clear(&t->rows);
    for (int d = 0; d < x->rank - 1; d++)
        nest_add(&t->rows,
                 (loop){x->shape[d], {x->step[d], y->step[d], tensors[SWIGLU_SCALE].step[d]}});

    t->factors =
        (factor_form)max64(factors_in(tensors, SWIGLU_SMOOTH), factors_in(tensors, SWIGLU_OFFSETS));
    if (!t->dynamic && t->factors == FACTORS_NONE)
        t->factors = FACTORS_TENSOR;
    t->smooth = layout_of(tensors, SWIGLU_SMOOTH);
    t->offsets = layout_of(tensors, SWIGLU_OFFSETS);
    t->group_dtype = list->dtype;
    t->groups = present(list) ? list->elements : 1;
    t->group_step = list->step[0];
    t->groups_are_counts = args->group_list_type == TK_COUNT;

    const bool contiguous = t->x_step == dtype_bytes(t->source) && t->y_step == 1 &&
                            t->smooth.column_step == 4 && t->offsets.column_step == 4;
    t->tile_columns = contiguous ? t->columns : STAGING_BYTES / 4;
    t->streaming = contiguous && streaming_pays(p);
    t->t_row_bytes = t->dynamic ? round_up(4 * t->columns, CACHE_LINE) : 0;
    t->keeps_t = t->tops_offset = t->tops_block_bytes = 0;
    p->key = key_of(t);
    return TK_OK;
}

/* ---- Splits ---- */

/* Measured in cache with AVX2: a vector of f32 through the gate and the quantiser; and the calls,
 * the reduction and the two divisions that each row costs besides. */
#define VECTOR_NS 3.2
#define ROW_NS 25.0

static double gate_nanoseconds(const plan *p)
{
    const swiglu_tiling *t = (const swiglu_tiling *)p->tiling;
    const double vectors = 4.0 * (double)t->columns / p->budget.vector_bytes;
    return (double)t->rows.count * (vectors * VECTOR_NS + ROW_NS);
}

static estimate estimate_rows(const plan *p)
{
    const swiglu_tiling *t = (const swiglu_tiling *)p->tiling;
    return (estimate){
        .reason = t->rows.count >= p->budget.threads
                      ? "there is a row for every thread, and each is read once"
                      : "each row is read once, though there are fewer rows than threads",
        .phases = 1,
        .units = t->rows.count,
        .nanoseconds = gate_nanoseconds(p),
    };
}

static void fill_rows(plan *p)
{
    const swiglu_tiling *t = (const swiglu_tiling *)p->tiling;
    reserve(p, min64(p->workers, t->rows.count), t->t_row_bytes);
}

/* No block can quantise until all have seen the row. The workspace allows a row of t for each
 * worker; with more rows than that, the second phase computes the gate again. */
static estimate estimate_columns(const plan *p)
{
    const swiglu_tiling *t = (const swiglu_tiling *)p->tiling;
    const bool gates_twice = t->dynamic && t->rows.count > p->budget.threads;
    return (estimate){
        .reason = gates_twice ? "threads share each row, but must compute its gate twice"
                              : "threads share each row, so that a few rows keep them all busy",
        .phases = t->dynamic ? 2 : 1,
        .units = ceil_div(t->columns, SWIGLU_STRIP),
        .nanoseconds = gate_nanoseconds(p) * (gates_twice ? 1.8 : 1.0) +
                       (double)t->rows.count * ROW_NS * p->budget.threads,
    };
}

static void fill_columns(plan *p)
{
    swiglu_tiling *t = (swiglu_tiling *)p->tiling;
    if (!t->dynamic)
        return;
    t->keeps_t = t->rows.count <= p->workers;
    reserve(p, t->keeps_t ? t->rows.count : p->workers, t->t_row_bytes);
    t->tops_block_bytes = round_up(4 * t->rows.count, CACHE_LINE);
    t->tops_offset = reserve(p, p->blocks, t->tops_block_bytes);
}

static const split splits[] = {
    [SWIGLU_ROWS] = {{"rows", "a block takes whole rows"}, "rows", estimate_rows, fill_rows},
    [SWIGLU_COLUMNS] = {{"columns", "blocks share each row, for a few long rows"},
                        "strips of 64 columns",
                        estimate_columns,
                        fill_columns},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_swiglu_quant_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[..., 2N]: the gate's input and the other factor"), FLOAT_DTYPES, TK_INPUT},
    {ARG(smooth_scales, "[G, N] or [G]"), DTYPE(F32), TK_INPUT, .optional = true},
    {ARG(offsets, "[G, N] or [G], in static mode"), DTYPE(F32), TK_INPUT, .optional = true},
    {ARG(group_index, "[G]: the rows of each group"), INDEX_DTYPES, TK_INPUT, .optional = true},
    {ARG(y, "[..., N]"), DTYPE(INT8) | DTYPE(INT4), TK_OUTPUT},
    {ARG(scale, "[...], in dynamic mode"), DTYPE(F32), TK_OUTPUT, .optional = true},
};

static const tk_choice modes[] = {{"dynamic", TK_DYNAMIC}, {"static", TK_STATIC}, {0}};
static const tk_choice list_types[] = {{"cumsum", TK_CUMSUM}, {"count", TK_COUNT}, {0}};

static const tk_attribute_info attributes[] = {
    {ARG(quant_mode, "whether each row gets a scale of its own"), TK_CHOICE, modes},
    {ARG(group_list_type, "running totals, or rows per group"), TK_CHOICE, list_types},
    {ARG(activate_right, "the gate takes the right half"), TK_FLAG},
    {ARG(scale_is_multiplier, "scale holds Q / top, not top / Q"), TK_FLAG},
};

static const tk_choice base_keys[] = {
    {"f16 static per tensor", 104},
    {"f16 static per channel", 105},
    {"f16 dynamic", 106},
    {"bf16 static per tensor", 204},
    {"bf16 static per channel", 205},
    {"bf16 dynamic", 206},
    {"f32 static per tensor", 304},
    {"f32 static per channel", 305},
    {"f32 dynamic", 306},
    {0},
};
static const tk_choice targets[] = {{"int8", TK_INT8}, {"int4", TK_INT4}, {0}};
static const tk_choice forms[] = {
    {"none", FACTORS_NONE}, {"tensor", FACTORS_TENSOR}, {"channel", FACTORS_CHANNEL}, {0}};

static const tk_key_field key_fields[] = {
    {"base", 0, 16, base_keys},
    {"y", SWIGLU_Y_SHIFT, 6, targets},
    {"factors", SWIGLU_FACTORS_SHIFT, 2, forms},
};

static const tiling_field tiling_fields[] = {
    {"rows", offsetof(swiglu_tiling, rows.count)}, TILING_FIELD(swiglu_tiling, columns),
    TILING_FIELD(swiglu_tiling, tile_columns),     TILING_FIELD(swiglu_tiling, groups),
    TILING_FIELD(swiglu_tiling, t_row_bytes),      TILING_FIELD(swiglu_tiling, keeps_t),
    TILING_FIELD(swiglu_tiling, streaming),
};

const operator_def tk_swiglu_quant_def = {
    .about = {"swiglu_quant", "gate, multiply, smooth and quantise the middle of an MLP",
              sizeof(tk_swiglu_quant_args)},
    .number = 1,
    .shape_tensor = SWIGLU_Y,
    LIST(tensor),
    LIST(attribute),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = infer,
    .describe = describe,
};
