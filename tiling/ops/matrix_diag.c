#include "tiling/ops/matrix_diag.h"

#include <stdlib.h>

#include "tilekey/matrix_diag.h"
#include "tiling/shared/short_rows.h"

static tk_status infer(const view *tensors, const void *args, demand *outputs, tk_error *error)
{
    (void)args;
    const view *x = &tensors[DIAG_X];
    if (x->rank < 1 || x->rank >= TK_MAX_RANK)
        return FAIL(error, TK_ERROR_SHAPE, "x has shape %s, but its rank must be from 1 to %d",
                    SHAPE_OF(x), TK_MAX_RANK - 1);
    int64_t bytes;
    if (__builtin_mul_overflow(x->bytes, last_length(x), &bytes) || bytes > MAX_TENSOR_BYTES)
        return FAIL(error, TK_ERROR_SIZE, "x has shape %s, so y would be more than 2^56 bytes",
                    SHAPE_OF(x));
    demand *y = &outputs[DIAG_Y];
    require(y, x->dtype, x->rank, x->shape);
    y->shape[y->rank++] = last_length(x);
    y->only_dtype = true;
    return TK_OK;
}

/* y is most of the call, so once the two do not fit the cache, a reader of y misses it anyway. */
static bool outgrows_cache(const plan *p)
{
    return p->budget.streaming == TK_STREAM_AUTO && !streams_slowly(&p->budget) &&
           p->footprint.bytes_read + p->footprint.bytes_written > p->budget.l3_bytes;
}

static tk_status describe(plan *p, const view *tensors, const void *args, tk_error *error)
{
    (void)args, (void)error;
    const view *x = &tensors[DIAG_X], *y = &tensors[DIAG_Y];
    diag_tiling *t = (diag_tiling *)p->tiling;
    loops_clear(&t->matrices);
    for (int d = 0; d < x->rank - 1; d++)
        loops_add(&t->matrices, (loop){x->shape[d], {x->stride[d], y->stride[d]}});
    t->n = last_length(x);
    t->element_bytes = dtype_bytes(x->dtype);
    t->x_stride = last_stride(x);

    /* A diagonal matrix is its own transpose, so the smaller stride may as well be the columns'. */
    const bool swap = llabs(y->stride[y->rank - 2]) < llabs(last_stride(y));
    t->row_stride = y->stride[y->rank - 2 + swap];
    t->column_stride = y->stride[y->rank - 1 - swap];
    if (t->n <= 1)
        t->x_stride = t->row_stride = t->column_stride = t->element_bytes;
    t->rows_adjacent =
        t->column_stride == t->element_bytes && t->row_stride == t->n * t->element_bytes;
    t->matrices_adjacent =
        t->rows_adjacent && loops_inner(&t->matrices).stride[DIAG_Y] == t->n * t->row_stride;
    t->streaming = t->rows_adjacent && (streaming_pays(p) || outgrows_cache(p));
    t->prefers_memset = t->rows_adjacent && p->budget.costs->stores.memset_speed > 1 &&
                        p->footprint.bytes_written > p->budget.l2_bytes * p->budget.threads;
    set_tuning_shape(p, tensors[DIAG_X].rank, tensors[DIAG_X].shape);
    p->key = DIAG_KEY(t->element_bytes);
    return TK_OK;
}

/* ---- Splits ---- */

static const diag_tiling *tiling(const plan *p)
{
    return (const diag_tiling *)p->tiling;
}

static int64_t all_rows(const diag_tiling *t)
{
    return t->matrices.count * t->n;
}

static int64_t matrix_bytes(const diag_tiling *t)
{
    return t->n * t->n * t->element_bytes;
}

/* The stretches of memory that y is made of, at most. */
static double stretches(const diag_tiling *t)
{
    if (!t->rows_adjacent)
        return (double)all_rows(t);
    return (double)t->matrices.count /
           (t->matrices_adjacent ? (double)max64(1, loops_inner(&t->matrices).count) : 1);
}

static void assign(plan *p, int64_t unit_rows, int64_t tile_rows)
{
    diag_tiling *t = (diag_tiling *)p->tiling;
    t->unit_rows = unit_rows;
    t->tile_rows = max64(1, tile_rows);
}

static estimate estimate_copy(const plan *p)
{
    const diag_tiling *t = tiling(p);
    if (t->n != 1)
        return (estimate){"it takes only N = 1", .refused = true};
    return (estimate){"each matrix is its one element", .phases = 1, .units = t->matrices.count,
                      .nanoseconds = (double)p->footprint.bytes_written *
                                     p->budget.costs->matrix_diag.copied_byte};
}

static estimate estimate_elements(const plan *p)
{
    const diag_tiling *t = tiling(p);
    return (estimate){
        "it sets nothing up, and takes any strides", .phases = 1, .units = all_rows(t),
        .nanoseconds = (double)(all_rows(t) * (t->n + 2)) * p->budget.costs->matrix_diag.element};
}

static void fill_by_rows(plan *p)
{
    assign(p, 1, all_rows(tiling(p)));
}

static estimate estimate_packed(const plan *p)
{
    const diag_tiling *t = tiling(p);
    if (t->n < 2 || t->n * t->element_bytes > DIAG_PACKED_ROW_BYTES)
        return (estimate){"it takes rows of two elements up to 64 bytes", .refused = true};
    if (!t->rows_adjacent || t->x_stride != t->element_bytes)
        return (estimate){"it takes only contiguous diagonals and matrices", .refused = true};
    const bool x_adjacent = loops_inner(&t->matrices).stride[DIAG_X] == t->n * t->element_bytes;
    const double pattern = p->budget.costs->repeater_byte * (double)(t->n * p->budget.vector_bytes);
    return (estimate){"rows are so short that several are built in one register",
                      .phases = 1,
                      .units = t->matrices.count,
                      .nanoseconds = (double)p->footprint.bytes_written / p->budget.vector_bytes *
                                         p->budget.costs->matrix_diag.shuffled_vector +
                                     (x_adjacent ? stretches(t) : (double)t->matrices.count) * 4 *
                                         p->budget.costs->matrix_diag.call +
                                     pattern,
                      .shared_nanoseconds = pattern,
                      .piece_nanoseconds = pattern};
}

static void fill_packed(plan *p)
{
    assign(p, tiling(p)->n, all_rows(tiling(p)));
}

static double clear_and_store_nanoseconds(const plan *p, double tiles)
{
    return (double)p->footprint.bytes_written * p->budget.costs->matrix_diag.cleared_byte +
           (double)all_rows(tiling(p)) * p->budget.costs->matrix_diag.row +
           (tiles + stretches(tiling(p))) * p->budget.costs->matrix_diag.call;
}

static int64_t matrices_in_tile(const plan *p)
{
    return max64(1, p->budget.tile_bytes / max64(1, matrix_bytes(tiling(p))));
}

/* The diagonal is stored after the clearing, which must therefore still be in the cache. */
static estimate estimate_matrices(const plan *p)
{
    const diag_tiling *t = tiling(p);
    if (!t->rows_adjacent)
        return (estimate){"it takes only contiguous matrices", .refused = true};
    if (matrix_bytes(t) > p->budget.l2_bytes / 2)
        return (estimate){"a matrix is more than half of L2", .refused = true};
    return (estimate){
        "a tile of whole matrices is cleared at once, and gets its diagonals while in the cache",
        .phases = 1, .units = t->matrices.count,
        .nanoseconds = clear_and_store_nanoseconds(p, (double)t->matrices.count /
                                                          (double)matrices_in_tile(p))};
}

static void fill_matrices(plan *p)
{
    assign(p, tiling(p)->n, matrices_in_tile(p) * tiling(p)->n);
}

static int64_t rows_in_band(const plan *p)
{
    const diag_tiling *t = tiling(p);
    return max64(1, min64(t->n, p->budget.tile_bytes / max64(1, t->n * t->element_bytes)));
}

static estimate estimate_bands(const plan *p)
{
    const diag_tiling *t = tiling(p);
    if (t->column_stride != t->element_bytes)
        return (estimate){"it takes only contiguous rows", .refused = true};
    return (estimate){
        "each matrix is cut into bands of rows, so that even one keeps all threads busy",
        .phases = 1, .units = all_rows(t),
        .nanoseconds =
            clear_and_store_nanoseconds(p, (double)all_rows(t) / (double)rows_in_band(p))};
}

static void fill_bands(plan *p)
{
    assign(p, 1, rows_in_band(p));
}

static const split splits[] = {
    [DIAG_COPY] = {{"copy", "N is 1"}, "matrices", estimate_copy, fill_by_rows, .runs_in = PIECES},
    [DIAG_ELEMENTS] = {{"elements", "one element at a time, for very little work"},
                       "rows",
                       estimate_elements,
                       fill_by_rows,
                       .runs_in = PIECES},
    [DIAG_PACKED] = {{"packed", "short rows are built in registers"},
                     "matrices",
                     estimate_packed,
                     fill_packed,
                     .runs_in = PIECES},
    [DIAG_MATRICES] = {{"matrices", "a tile holds whole matrices"},
                       "matrices",
                       estimate_matrices,
                       fill_matrices,
                       .runs_in = PIECES},
    [DIAG_BANDS] = {{"bands", "a matrix is cut into bands of rows"},
                    "rows",
                    estimate_bands,
                    fill_bands,
                    .runs_in = PIECES},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_matrix_diag_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(x, "[..., N]"), UNPACKED_DTYPES, TK_INPUT},
    {ARG(y, "[..., N, N]"), UNPACKED_DTYPES, TK_OUTPUT},
};

static const tk_choice sizes[] = {{"8-bit", 1},  {"16-bit", 2},   {"32-bit", 4},
                                  {"64-bit", 8}, {"128-bit", 16}, {0}};

static const tk_key_field key_fields[] = {{"element", KEY_FIELDS_SHIFT, 5, sizes}};

static const tiling_field tiling_fields[] = {
    {"matrices", offsetof(diag_tiling, matrices.count)},
    TILING_FIELD(diag_tiling, n),
    TILING_FIELD(diag_tiling, element_bytes),
    TILING_FIELD(diag_tiling, unit_rows),
    TILING_FIELD(diag_tiling, tile_rows),
    TILING_FIELD(diag_tiling, streaming),
    TILING_FIELD(diag_tiling, prefers_memset),
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_matrix_diag_def = {
    .about = {"matrix_diag", "make diagonal matrices", sizeof(tk_matrix_diag_args)},
    .number = 5,
    LIST(tensor),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = infer,
    .describe = describe,
};
