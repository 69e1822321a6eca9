#include "tiling/shared/row_quant.h"

#include "tiling/shared/copy_tile.h"

/* ---- Arguments ---- */

static int64_t groups_in(const view *tensors)
{
    return present(&tensors[QUANT_GROUPS]) ? tensors[QUANT_GROUPS].elements : 1;
}

/* FACTORS_NONE if the tensor is absent, or its shape is neither form. */
static inline factor_form form_of(const view *tensors, int which, int64_t columns)
{
    const view *factors = &tensors[which];
    if (!present(factors))
        return FACTORS_NONE;
    const bool grouped = present(&tensors[QUANT_GROUPS]);
    const int64_t groups = groups_in(tensors);
    if (has_shape(factors, 1, &groups) || (!grouped && factors->rank == 0))
        return FACTORS_TENSOR;
    if (has_shape(factors, 2, (const int64_t[]){groups, columns}) ||
        (!grouped && has_shape(factors, 1, &columns)))
        return FACTORS_CHANNEL;
    return FACTORS_NONE;
}

static inline tk_status check_factors(const view *tensors, int which, const char *name,
                                      int64_t columns, tk_error *error)
{
    if (!present(&tensors[which]) || form_of(tensors, which, columns) != FACTORS_NONE)
        return TK_OK;
    return FAIL(error, TK_ERROR_SHAPE,
                "%s has shape %s, but %s it must be [%" PRId64 ", %" PRId64
                "] (per channel) or [%" PRId64 "] (per tensor)",
                name, SHAPE_OF(&tensors[which]),
                present(&tensors[QUANT_GROUPS]) ? "for this group_index" : "without group_index",
                groups_in(tensors), columns, groups_in(tensors));
}

static bool holds_own_scales(tk_dtype y)
{
    return y == TK_Q8_0 || y == TK_Q8_K;
}

static bool is_float(tk_dtype y)
{
    return y == TK_F32 || y == TK_F16 || y == TK_BF16;
}

/* A setting that the call would ignore is an error. */
static tk_status check_mode(tk_dtype y, const row_quant_call *call, tk_error *error)
{
    const char *mode = tk_quant_modes[call->quant_mode].name;
    const bool dynamic = call->quant_mode == TK_DYNAMIC,
               asymmetric = call->quant_mode == TK_ASYMMETRIC;
    if ((holds_own_scales(y) || is_float(y)) &&
        (!dynamic || call->block_size || call->scale_is_multiplier))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "y is %s, which has %s: quant_mode must be dynamic, "
                    "without block_size or scale_is_multiplier",
                    dtype_name(y), is_float(y) ? "no scale" : "ggml's own blocks and scales");
    if (call->block_size && !dynamic)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "block_size is %d with quant_mode %s, but only dynamic takes one",
                    call->block_size, mode);
    if (asymmetric && (y == TK_INT4 || y == TK_E4M3FN || y == TK_E5M2))
        return FAIL(error, TK_ERROR_DTYPE,
                    "y is %s, but in asymmetric mode it must be int8 or uint8", dtype_name(y));
    if (asymmetric && call->top_ceiling.kind != TK_UNSET)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "top_ceiling is set, but asymmetric mode has only a floor");
    return tk_check_absmax_bounds(call->top_floor, call->top_ceiling,
                                  holds_own_scales(y)             ? "ggml's blocks have no bounds"
                                  : is_float(y)                   ? "floats have no scale"
                                  : call->quant_mode == TK_STATIC ? "static mode finds no scale"
                                                                  : NULL,
                                  error);
}

tk_status tk_infer_row_quant(const view *tensors, const row_quant_call *call, demand *outputs,
                             tk_error *error)
{
    const view *x = &tensors[QUANT_X], *list = &tensors[QUANT_GROUPS];
    const view *smooth = &tensors[QUANT_SMOOTH], *offsets = &tensors[QUANT_OFFSETS];
    if (present(list) && list->rank != 1)
        return FAIL(error, TK_ERROR_SHAPE, "group_index has shape %s, but it must have rank 1",
                    SHAPE_OF(list));
    if (present(offsets) && call->quant_mode != TK_STATIC)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "offsets is given with quant_mode %s, but only static takes offsets",
                    tk_quant_modes[call->quant_mode].name);
    TRY(check_factors(tensors, QUANT_SMOOTH, "smooth_scales", call->columns, error));
    TRY(check_factors(tensors, QUANT_OFFSETS, "offsets", call->columns, error));
    if (present(smooth) && present(offsets) && smooth->elements != offsets->elements)
        return FAIL(error, TK_ERROR_SHAPE,
                    "offsets has shape %s, but it must have that of smooth_scales, %s",
                    SHAPE_OF(offsets), SHAPE_OF(smooth));
    TRY(check_mode(tensors[QUANT_Y].dtype, call, error));

    const int last = x->rank - 1;
    require(&outputs[QUANT_Y], TK_INT8, x->rank, x->shape);
    outputs[QUANT_Y].shape[last] = call->columns;
    require(&outputs[QUANT_SCALE], TK_F32, last, x->shape);
    if (call->block_size)
        outputs[QUANT_SCALE].shape[outputs[QUANT_SCALE].rank++] =
            ceil_div(call->columns, call->block_size);
    if (call->quant_mode == TK_STATIC || holds_own_scales(tensors[QUANT_Y].dtype) ||
        is_float(tensors[QUANT_Y].dtype))
        outputs[QUANT_SCALE].presence = DEMAND_ABSENT;
    if (call->quant_mode == TK_ASYMMETRIC)
        require(&outputs[QUANT_ZERO_POINT], TK_INT32, last, x->shape);
    else
        outputs[QUANT_ZERO_POINT].presence = DEMAND_ABSENT;
    return TK_OK;
}

/* ---- The key, and what every split shares ---- */

static inline factor_layout layout_of(const view *tensors, int which, factor_form form)
{
    const view *v = &tensors[which];
    return (factor_layout){
        .given = present(v),
        .group_stride = present(&tensors[QUANT_GROUPS]) ? v->stride[0] : 0,
        .column_stride = form == FACTORS_CHANNEL ? last_stride(v) : 4,
    };
}

static uint64_t key_of(const row_quant_tiling *t, tk_dtype x, int block_size)
{
    const int source = x == TK_F16    ? QUANT_FROM_F16
                       : x == TK_BF16 ? QUANT_FROM_BF16
                                      : QUANT_FROM_F32;
    const int mode = t->mode != TK_STATIC            ? QUANT_DYNAMIC
                     : t->factors == FACTORS_CHANNEL ? QUANT_STATIC_CHANNEL
                                                     : QUANT_STATIC_TENSOR;
    const int span = t->mode == TK_ASYMMETRIC ? SPAN_ASYMMETRIC_ROW
                     : block_size == 128      ? SPAN_128
                                              : block_size / 32;
    return QUANT_KEY(source, mode, 0, 0) | KEY_FIELD(QUANT_Y_SHIFT, t->out_dtype) |
           KEY_FIELD(QUANT_FACTORS_SHIFT, t->factors) | KEY_FIELD(QUANT_SPAN_SHIFT, span);
}

static void describe_factors(row_quant_tiling *t, const view *tensors, const row_quant_call *call)
{
    const view *list = &tensors[QUANT_GROUPS];
    const factor_form smooth = form_of(tensors, QUANT_SMOOTH, t->columns),
                      offsets = form_of(tensors, QUANT_OFFSETS, t->columns);
    t->factors = (factor_form)max64(max64(smooth, offsets),
                                    t->mode == TK_STATIC ? FACTORS_TENSOR : FACTORS_NONE);
    t->smooth = layout_of(tensors, QUANT_SMOOTH, smooth);
    t->offsets = layout_of(tensors, QUANT_OFFSETS, offsets);
    t->groups = (group_layout){list->dtype, call->group_list_type == TK_COUNT, groups_in(tensors),
                               list->stride[0]};
}

static int64_t rows_to_join(const row_quant_tiling *t)
{
    const bool joins = t->columns > 0 && t->columns <= MOST_JOINED_COLUMNS &&
                       loops_inner(&t->rows).count >= 4 && t->may_join &&
                       (t->block_size == 0 || t->columns % t->block_size == 0);
    return joins ? min64(MOST_JOINED_ROWS, T_TILE_COLUMNS / t->columns) : 0;
}

/* A band takes one to four lines from each column, as L2 has room for. Its rows are an odd number
 * of lines apart, so that they fall in different sets of the cache. */
static void describe_bands(row_quant_tiling *t, const budget *b)
{
    const loop rows = loops_inner(&t->rows);
    int64_t *strides[] = {&t->operands[0].stride, &t->operands[1].stride, &t->y_stride};
    const int64_t sizes[] = {t->operands[0].size, t->operands[1].size, t->y_size};
    t->band_rows = 0;
    for (int i = 0; i < COUNT_OF(t->bands); i++) {
        t->bands[i].row_bytes = 0;
        if (*strides[i] == sizes[i] || rows.stride[i] != sizes[i] || t->joined_rows ||
            rows.count * sizes[i] < 16)
            continue;
        const int64_t lines =
            max64(1, min64(4, b->l2_bytes / 4 / CACHE_LINE / max64(1, t->columns)));
        t->band_rows = max64(t->band_rows, min64(rows.count, lines * CACHE_LINE / sizes[i]));
        t->bands[i] = (band_layout){
            *strides[i], .row_bytes = round_up(t->columns * sizes[i], CACHE_LINE) | CACHE_LINE};
        *strides[i] = sizes[i];
    }
}

void tk_describe_row_quant(plan *p, const view *tensors, const row_quant_call *call)
{
    row_quant_tiling *t = (row_quant_tiling *)p->tiling;
    const view *a = &tensors[t->operands[0].tensor], *b = &tensors[t->operands[1].tensor];
    const view *y = &tensors[QUANT_Y], *scale = &tensors[QUANT_SCALE];
    t->columns = call->columns;
    t->mode = (tk_quant_mode)call->quant_mode;
    t->out_dtype = y->dtype;
    t->rule =
        tk_scale_rule(y->dtype, call->top_floor, call->top_ceiling, call->scale_is_multiplier != 0);
    t->block_size = holds_own_scales(y->dtype) ? dtype_table[y->dtype].elements : call->block_size;
    t->y_size = is_float(y->dtype) ? dtype_bytes(y->dtype) : 1;
    t->y_stride = dtype_table[y->dtype].elements > 1 ? 1 : last_stride(y);
    t->scale_stride = call->block_size ? last_stride(scale) : 0;
    describe_factors(t, tensors, call);

    loops_clear(&t->rows);
    for (int d = 0; d < y->rank - 1; d++)
        loops_add(&t->rows, (loop){y->shape[d],
                                   {a->stride[d], b->stride[d], y->stride[d], scale->stride[d]}});
    flatten_view(&t->zero_points, &tensors[QUANT_ZERO_POINT]);
    p->rows = t->rows.count;
    t->joined_rows = rows_to_join(t);
    describe_bands(t, &p->budget);

    const bool contiguous = t->operands[0].stride == t->operands[0].size &&
                            t->operands[1].stride == t->operands[1].size &&
                            t->y_stride == t->y_size && t->smooth.column_stride == 4 &&
                            t->offsets.column_stride == 4;
    t->tile_columns = !contiguous      ? COPY_TILE_BYTES / 4
                      : scales_rows(t) ? t->columns
                                       : T_TILE_COLUMNS;
    t->strip_columns = max64(CACHE_LINE, t->block_size);
    t->streaming = contiguous && !t->bands[QUANT_AT_Y].row_bytes &&
                   (t->y_size > 1 ? streaming_keeps_up(p) : streaming_pays(p));
    t->t_row_bytes = scales_rows(t) ? round_up(4 * t->columns, CACHE_LINE) : 0;
    t->keeps_t = 0;
    set_tuning_shape(p, tensors[QUANT_Y].rank, tensors[QUANT_Y].shape);
    p->key = key_of(t, a->dtype, call->block_size);
}

/* ---- Splits ---- */

static double work_nanoseconds(const plan *p, bool joined)
{
    const row_quant_tiling *t = (const row_quant_tiling *)p->tiling;
    const costs *c = p->budget.costs;
    const bool float8 = t->out_dtype == TK_E4M3FN || t->out_dtype == TK_E5M2;
    const double vector = t->vector_ns + (float8 ? c->row_quant.float8 : 0) +
                          (t->block_size ? c->row_quant.blocks : 0);
    const double element =
        vector * 4 / p->budget.vector_bytes +
        (t->operands[0].stride == t->operands[0].size ? 0 : c->gathered_element) +
        (t->band_rows ? c->transposed_element : 0);
    return (double)t->rows.count *
           ((double)t->columns * element + (joined ? c->row_quant.short_row : t->row_ns));
}

static estimate estimate_rows(const plan *p)
{
    return (estimate){
        .reason = p->rows >= p->budget.threads
                      ? "there is a row for every thread, and each is read once"
                      : "each row is read once, though there are fewer rows than threads",
        .phases = 1,
        .units = p->rows,
        .nanoseconds = work_nanoseconds(p, ((const row_quant_tiling *)p->tiling)->joined_rows),
    };
}

static void fill_rows(plan *p)
{
    row_quant_tiling *t = (row_quant_tiling *)p->tiling;
    reserve(p, p->rows > 0 ? p->workers : 0, t->t_row_bytes);
    for (int i = 0; t->band_rows && i < COUNT_OF(t->bands); i++)
        t->bands[i].offset = reserve(p, p->workers * t->band_rows, t->bands[i].row_bytes);
}

/* Under a scale for the whole row, no block can quantise until all have seen it. The workspace
 * allows a row of t for each worker; with more rows than that, the second phase computes t again.
 */
static estimate estimate_columns(const plan *p)
{
    const row_quant_tiling *t = (const row_quant_tiling *)p->tiling;
    const bool reads_twice = scales_rows(t) && p->rows > p->budget.threads;
    return (estimate){
        .reason = reads_twice ? "threads share each row, but must compute it twice"
                              : "threads share each row, so that a few rows keep them all busy",
        .phases = scales_rows(t) ? 2 : 1,
        .units = ceil_div(t->columns, t->strip_columns),
        .nanoseconds = work_nanoseconds(p, false) * (reads_twice ? 1.8 : 1.0),
        .shared_nanoseconds = 2 * (double)p->rows * t->row_ns,
    };
}

static void fill_columns(plan *p)
{
    row_quant_tiling *t = (row_quant_tiling *)p->tiling;
    fill_rows(p);
    if (!scales_rows(t))
        return;
    t->keeps_t = p->rows <= p->workers;
    t->seen_row_bytes = t->mode == TK_ASYMMETRIC ? 12 : 4;
    t->seen_block_bytes = round_up(t->seen_row_bytes * p->rows, CACHE_LINE);
    t->seen_offset = reserve(p, p->blocks, t->seen_block_bytes);
}

const split tk_row_quant_splits[] = {
    [QUANT_ROWS] =
        {{"rows", "a block takes whole rows"}, "rows", estimate_rows, fill_rows, .runs_in = PIECES},
    [QUANT_COLUMNS] = {{"columns", "blocks share each row, for a few long rows"},
                       "strips of columns",
                       estimate_columns,
                       fill_columns},
};

/* ---- For the descriptors ---- */

const tk_choice tk_quant_modes[] = {
    {"dynamic", TK_DYNAMIC}, {"static", TK_STATIC}, {"asymmetric", TK_ASYMMETRIC}, {0}};
const tk_choice tk_group_list_types[] = {{"cumsum", TK_CUMSUM}, {"count", TK_COUNT}, {0}};

const tk_choice tk_row_quant_bases[] = {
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
// clang-format off
#define QUANTISED_CHOICES \
    {"int8", TK_INT8}, {"int4", TK_INT4}, {"uint8", TK_UINT8}, {"e4m3fn", TK_E4M3FN}, \
    {"e5m2", TK_E5M2}, {"q8_0", TK_Q8_0}, {"q8_K", TK_Q8_K}
// clang-format on
const tk_choice tk_row_quant_out_dtypes[] = {QUANTISED_CHOICES, {0}};
const tk_choice tk_row_quant_or_float_dtypes[] = {
    QUANTISED_CHOICES, {"f32", TK_F32}, {"f16", TK_F16}, {"bf16", TK_BF16}, {0}};
const tk_choice tk_factor_forms[] = {
    {"none", FACTORS_NONE}, {"tensor", FACTORS_TENSOR}, {"channel", FACTORS_CHANNEL}, {0}};
const tk_choice tk_scale_spans[] = {{"row", SPAN_ROW},
                                    {"32", SPAN_32},
                                    {"64", SPAN_64},
                                    {"128", SPAN_128},
                                    {"asymmetric row", SPAN_ASYMMETRIC_ROW},
                                    {0}};

const tiling_field tk_row_quant_tiling_fields[] = {
    {"rows", offsetof(row_quant_tiling, rows.count)},
    TILING_FIELD(row_quant_tiling, columns),
    TILING_FIELD(row_quant_tiling, tile_columns),
    {"groups", offsetof(row_quant_tiling, groups.count)},
    TILING_FIELD(row_quant_tiling, t_row_bytes),
    TILING_FIELD(row_quant_tiling, keeps_t),
    TILING_FIELD(row_quant_tiling, streaming),
    TILING_FIELD(row_quant_tiling, strip_columns),
    TILING_FIELD(row_quant_tiling, block_size),
    TILING_FIELD(row_quant_tiling, joined_rows),
    TILING_FIELD(row_quant_tiling, band_rows),
};
