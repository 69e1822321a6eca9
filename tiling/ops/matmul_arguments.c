/* matmul's arguments: their checks, and what follows from them for every split. */
#include "tiling/ops/matmul.h"

/* ---- Checks ---- */

static bool is_for_rows(const view *values, const view *x)
{
    return values->elements == 1 || has_shape(values, x->rank - 1, x->shape);
}

/* The k_blocks under one value of `scale`: all of a row's, or fewer; 0 if none fits. */
static int64_t k_blocks_under_scale(const view *scale, const view *x, const packed_shape *w)
{
    if (!present(scale) || is_for_rows(scale, x))
        return w->k_blocks + 1;
    if (scale->rank != x->rank)
        return 0;
    for (int d = 0; d < x->rank - 1; d++)
        if (scale->shape[d] != x->shape[d])
            return 0;
    const int64_t count = last_length(scale);
    if (count == 1)
        return w->k_blocks + 1;
    /* quantize's last block may be short */
    for (int64_t k_blocks = 1; k_blocks <= 4; k_blocks *= 2)
        if (count == ceil_div(w->k_blocks, k_blocks))
            return k_blocks;
    return count > 0 && w->k / K_BLOCK % count == 0 && w->k % K_BLOCK == 0 ? w->k_blocks / count
                                                                           : 0;
}

static sum_kind sum_of(const view *tensors, const packed_shape *w)
{
    const view *x = &tensors[TK_MATMUL_X];
    if (holds_floats(w->layout))
        return FLOAT_SUM;
    if (formats[w->layout].about.x_dtype == TK_Q8_K && (FLOAT_DTYPES | DTYPE(Q8_K)) >> x->dtype & 1)
        return SUPERBLOCK_SUMS;
    return w->layout == TK_LAYOUT_INT8 && !(GGML_DTYPES >> x->dtype & 1) &&
                   k_blocks_under_scale(&tensors[TK_MATMUL_SCALE], x, w) > w->k_blocks
               ? INTEGER_SUM
               : BLOCK_SUMS;
}

static tk_status check_x(const view *tensors, const packed_shape *w, tk_error *error)
{
    const view *x = &tensors[TK_MATMUL_X], *scale = &tensors[TK_MATMUL_SCALE],
               *zero_point = &tensors[TK_MATMUL_ZERO_POINT];
    if (x->rank == 0 || last_length(x) != w->k)
        return FAIL(error, TK_ERROR_SHAPE,
                    "x has shape %s, but its last dimension must be w's K, %" PRId64, SHAPE_OF(x),
                    w->k);
    if (holds_floats(w->layout) && !(FLOAT_DTYPES >> x->dtype & 1))
        return FAIL(error, TK_ERROR_DTYPE,
                    "x is %s, but with %s weights it must be f32, f16 or bf16",
                    dtype_name(x->dtype), layout_name(w->layout));
    if ((present(scale) || present(zero_point)) && x->dtype != TK_INT8 && x->dtype != TK_UINT8)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s is given, but x is %s, and only int8 and uint8 take one",
                    present(scale) ? "scale" : "zero_point", dtype_name(x->dtype));
    if (k_blocks_under_scale(scale, x, w) == 0)
        return FAIL(error, TK_ERROR_SHAPE,
                    "scale has shape %s, but for x %s it must have one element, one for each row, "
                    "or one for each block of a row, where a block is a multiple of 32",
                    SHAPE_OF(scale), SHAPE_OF(x));
    if (present(zero_point) && sum_of(tensors, w) != INTEGER_SUM)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "zero_point is given, but only int8 weights take one, and only with a scale "
                    "for each row");
    if (present(zero_point) && !is_for_rows(zero_point, x))
        return FAIL(
            error, TK_ERROR_SHAPE,
            "zero_point has shape %s, but for x %s it must have one element, or one for each row",
            SHAPE_OF(zero_point), SHAPE_OF(x));
    return TK_OK;
}

static tk_status check_experts(const view *tensors, const packed_shape *w, tk_error *error)
{
    const view *list = &tensors[TK_MATMUL_GROUP_INDEX], *bias = &tensors[TK_MATMUL_BIAS];
    const int rank = tensors[TK_MATMUL_W].rank;
    if (present(list) != (rank == 2))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    present(list) ? "group_index is given, but w is one matrix and has no experts"
                                  : "w has experts, so it needs group_index to give each its rows");
    if (present(list) && !has_shape(list, 1, &w->experts))
        return FAIL(error, TK_ERROR_SHAPE,
                    "group_index has shape %s, but it must have an entry for each of the %" PRId64
                    " experts",
                    SHAPE_OF(list), w->experts);
    const int64_t shape[] = {w->experts, w->n};
    if (present(bias) && !has_shape(bias, rank, shape + 2 - rank))
        return FAIL(error, TK_ERROR_SHAPE, "bias has shape %s, but it must be %s", SHAPE_OF(bias),
                    tk_shape_phrase(rank, shape + 2 - rank).text);
    return TK_OK;
}

tk_status tk_infer_matmul(const view *tensors, const void *args, demand *outputs, tk_error *error)
{
    const view *x = &tensors[TK_MATMUL_X], *gather = &tensors[TK_MATMUL_ROWS];
    demand *y = &outputs[TK_MATMUL_Y];
    packed_shape w;
    TRY(tk_shape_of_weights(&w, &((const tk_matmul_args *)args)->packing, &tensors[TK_MATMUL_W],
                            error));
    TRY(check_x(tensors, &w, error));
    TRY(check_experts(tensors, &w, error));
    if (present(gather) && gather->rank != 1)
        return FAIL(error, TK_ERROR_SHAPE, "rows has shape %s, but it must have rank 1",
                    SHAPE_OF(gather));
    if (present(gather))
        require(y, TK_F32, 1, gather->shape);
    else
        require(y, TK_F32, x->rank - 1, x->shape);
    y->shape[y->rank++] = w.n;
    return TK_OK;
}

/* ---- The key, and what every split shares ---- */

static int64_t row_stride(const view *values, int d)
{
    return values->elements > 1 ? values->stride[d] : 0;
}

static void describe_x(activations *a, const view *tensors, const packed_shape *w, sum_kind sum)
{
    const view *x = &tensors[TK_MATMUL_X], *scale = &tensors[TK_MATMUL_SCALE],
               *zero_point = &tensors[TK_MATMUL_ZERO_POINT];
    loops_clear(&a->rows);
    for (int d = 0; d < x->rank - 1; d++)
        loops_add(
            &a->rows,
            (loop){x->shape[d], {x->stride[d], row_stride(scale, d), row_stride(zero_point, d)}});
    a->dtype = x->dtype;
    a->stride = last_stride(x);
    a->has_scale = present(scale) && scale->elements > 0;
    a->has_zero_point = present(zero_point);
    a->scale_k_blocks = k_blocks_under_scale(scale, x, w);
    a->scale_stride = a->scale_k_blocks > w->k_blocks ? 0 : last_stride(scale);

    /* Stages take as many k_blocks at a time as a vector has lanes. */
    const int64_t k_blocks = round_up(w->k_blocks, PANEL),
                  field = sum == BLOCK_SUMS || sum == SUPERBLOCK_SUMS ? 4 * k_blocks : 0;
    a->scales_offset = sum == FLOAT_SUM ? 4 * w->k : k_blocks * K_BLOCK;
    a->sums_offset = a->scales_offset + field;
}

tk_status tk_describe_matmul(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    const tk_matmul_args *args = raw;
    const view *y = &tensors[TK_MATMUL_Y], *bias = &tensors[TK_MATMUL_BIAS],
               *list = &tensors[TK_MATMUL_GROUP_INDEX];
    matmul_tiling *t = (matmul_tiling *)p->tiling;
    const packed_shape *w = &t->w;
    TRY(tk_shape_of_weights(&t->w, &args->packing, &tensors[TK_MATMUL_W], error));
    t->sum = sum_of(tensors, w);
    describe_x(&t->x, tensors, w, t->sum);
    t->rule = tk_scale_rule(TK_INT8, (tk_scalar){0}, (tk_scalar){0}, false);
    t->groups =
        (group_layout){list->dtype, args->group_list_type == TK_COUNT, w->experts, list->stride[0]};
    t->gather_dtype = tensors[TK_MATMUL_ROWS].dtype;
    flatten_view(&t->gather, &tensors[TK_MATMUL_ROWS]);

    loops_clear(&t->y_rows);
    for (int d = 0; d < y->rank - 1; d++)
        loops_add(&t->y_rows, (loop){y->shape[d], {y->stride[d]}});
    t->y_dtype = y->dtype;
    t->y_stride = last_stride(y);
    t->bias_dtype = bias->dtype;
    t->bias_stride = present(bias) ? last_stride(bias) : 0;
    t->bias_expert_stride = bias->rank == 2 ? bias->stride[0] : 0;

    const int64_t rows = t->y_rows.count;
    p->footprint.bytes_read -= (w->experts - min64(w->experts, rows)) * w->bytes;
    p->cold = true;
    p->multiply_adds = (double)rows * (double)w->n * (double)w->k;
    set_tuning_shape(p, present(list) ? 4 : 3,
                     (const int64_t[TK_MAX_RANK]){rows, w->n, w->k, w->experts});
    p->key = MATMUL_KEY(w->layout, t->sum) | KEY_FIELD(MATMUL_X_SHIFT, t->x.dtype) |
             KEY_FIELD(MATMUL_Y_SHIFT, y->dtype) | KEY_FIELD(MATMUL_EXPERTS_SHIFT, present(list));
    return TK_OK;
}
