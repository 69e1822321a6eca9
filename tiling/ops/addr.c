#include "tiling/ops/addr.h"

#include <math.h>
#include <stdlib.h>

#include "tilekey/addr.h"
#include "tiling/shared/copy_tile.h"
#include "tiling/shared/short_rows.h"

/* ---- Arguments ---- */

static bool is_zero(tk_scalar s)
{
    return s.kind == TK_INTEGER ? s.as.integer == 0 : s.kind == TK_REAL && s.as.real == 0;
}

static bool wraps(tk_dtype dtype)
{
    return !(FLOAT_DTYPES >> dtype & 1) && dtype != TK_F64 && dtype != TK_BOOL;
}

static tk_status check_coefficient(tk_scalar s, const char *name, tk_dtype dtype, tk_error *error)
{
    if (s.kind == TK_REAL && wraps(dtype) &&
        !(isfinite(s.as.real) && s.as.real == trunc(s.as.real)))
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is %g, but for %s it must be a whole number",
                    name, s.as.real, dtype_name(dtype));
    return TK_OK;
}

static tk_status check_input(const view *input, const int64_t shape[2], tk_scalar beta,
                             tk_error *error)
{
    if (!present(input) && !is_zero(beta))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "input is missing, but only a beta of 0 does without it");
    bool fits = input->rank <= 2;
    for (int d = 0; fits && d < input->rank; d++)
        fits = input->shape[d] == 1 || input->shape[d] == shape[2 - input->rank + d];
    if (!fits)
        return FAIL(error, TK_ERROR_SHAPE, "input has shape %s, but it must broadcast to %s",
                    SHAPE_OF(input), tk_shape_phrase(2, shape).text);
    return TK_OK;
}

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    static const char *const names[] = {"input", "vec1", "vec2"};
    const tk_addr_args *args = raw;
    const tk_dtype dtype = tensors[ADDR_VEC1].dtype;
    for (int i = ADDR_INPUT; i <= ADDR_VEC2; i++) {
        if (i != ADDR_INPUT && tensors[i].rank != 1)
            return FAIL(error, TK_ERROR_SHAPE, "%s has shape %s, but it must have rank 1", names[i],
                        SHAPE_OF(&tensors[i]));
        if (present(&tensors[i]) && tensors[i].dtype != dtype)
            return FAIL(error, TK_ERROR_DTYPE, "%s is %s, but it must be %s, as vec1 is", names[i],
                        dtype_name(tensors[i].dtype), dtype_name(dtype));
    }
    const int64_t shape[2] = {tensors[ADDR_VEC1].elements, tensors[ADDR_VEC2].elements};
    require(&outputs[ADDR_OUT], dtype, 2, shape);
    outputs[ADDR_OUT].only_dtype = true;
    TRY(check_input(&tensors[ADDR_INPUT], shape, args->beta, error));
    TRY(check_coefficient(args->beta, "beta", dtype, error));
    return check_coefficient(args->alpha, "alpha", dtype, error);
}

/* ---- The key, and what every split shares ---- */

static coefficient coefficient_of(tk_scalar s, tk_dtype dtype)
{
    if (s.kind == TK_UNSET)
        s = tk_integer(1);
    const bool real = s.kind == TK_REAL;
    if (dtype == TK_BOOL)
        return (coefficient){.integer = !is_zero(s)};
    if (dtype == TK_F64)
        return (coefficient){.f64 = real ? s.as.real : (double)s.as.integer};
    if (!wraps(dtype))
        return (coefficient){.f32 = real ? (float)s.as.real : (float)s.as.integer};
    if (!real)
        return (coefficient){.integer = (uint64_t)s.as.integer};
    const uint64_t magnitude = (uint64_t)fmod(fabs(s.as.real), 0x1p64);
    return (coefficient){.integer = s.as.real < 0 ? -magnitude : magnitude};
}

/* The stride of the dimension that is `from_end` before the last; 0 if that is missing or 1 long.
 */
static int64_t broadcast_stride(const view *v, int from_end)
{
    const int d = v->rank - 1 - from_end;
    return d >= 0 && v->shape[d] > 1 ? v->stride[d] : 0;
}

static void drop(plan *p, const view *tensors, int unread)
{
    if (p->footprint.used >> unread & 1)
        p->footprint.bytes_read -= tensors[unread].bytes;
    p->footprint.used &= ~(1U << unread);
    ((addr_tiling *)p->tiling)->operands[unread] = (spread){0};
}

static void transpose(addr_tiling *t)
{
    const int64_t rows = t->rows;
    t->rows = t->columns;
    t->columns = rows;
    for (int i = 0; i < COUNT_OF(t->operands); i++)
        t->operands[i] = (spread){t->operands[i].column_stride, t->operands[i].row_stride};
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    (void)error;
    const tk_addr_args *args = raw;
    const view *input = &tensors[ADDR_INPUT], *out = &tensors[ADDR_OUT];
    addr_tiling *t = (addr_tiling *)p->tiling;
    *t = (addr_tiling){
        .rows = out->shape[0],
        .columns = out->shape[1],
        .element_bytes = dtype_bytes(out->dtype),
        .operands =
            {
                [ADDR_INPUT] = {broadcast_stride(input, 1), broadcast_stride(input, 0)},
                [ADDR_VEC1] = {.row_stride = broadcast_stride(&tensors[ADDR_VEC1], 0)},
                [ADDR_VEC2] = {.column_stride = broadcast_stride(&tensors[ADDR_VEC2], 0)},
                [ADDR_OUT] = {broadcast_stride(out, 1), broadcast_stride(out, 0)},
            },
        .beta = coefficient_of(args->beta, out->dtype),
        .alpha = coefficient_of(args->alpha, out->dtype),
    };
    const spread *from = &t->operands[ADDR_INPUT], *to = &t->operands[ADDR_OUT];
    if (from->row_stride == to->row_stride && from->column_stride == to->column_stride)
        p->footprint.in_place = 1U << ADDR_INPUT;
    if (is_zero(args->beta))
        drop(p, tensors, ADDR_INPUT);
    if (is_zero(args->alpha)) {
        drop(p, tensors, ADDR_VEC1);
        drop(p, tensors, ADDR_VEC2);
    }

    t->transposed =
        t->rows > 1 && (t->columns == 1 || llabs(to->row_stride) < llabs(to->column_stride));
    if (t->transposed)
        transpose(t);
    for (int i = 0; i < COUNT_OF(t->operands); i++) {
        int64_t *stride = &t->operands[i].column_stride;
        const bool along_rows = i == ADDR_OUT || i == (t->transposed ? ADDR_VEC1 : ADDR_VEC2);
        if (t->columns == 1 && along_rows)
            *stride = t->element_bytes;
        t->strided |= p->footprint.used >> i & 1 && *stride != t->element_bytes &&
                      (along_rows || *stride != 0);
    }
    t->streaming = !t->strided && streaming_keeps_up(p);
    set_tuning_shape(p, tensors[ADDR_OUT].rank, tensors[ADDR_OUT].shape);
    p->key = ADDR_KEY(out->dtype, is_zero(args->beta), is_zero(args->alpha));
    return TK_OK;
}

/* ---- Splits ---- */

static double vectors_in(const plan *p)
{
    const addr_tiling *t = (const addr_tiling *)p->tiling;
    return (double)(t->rows * t->columns * t->element_bytes) / p->budget.vector_bytes;
}

static double vector_nanoseconds(const plan *p)
{
    const tk_dtype dtype = (tk_dtype)(p->key >> ADDR_DTYPE_SHIFT & 63);
    const costs *c = p->budget.costs;
    return dtype == TK_F16    ? c->addr.f16_vector
           : dtype == TK_BF16 ? c->addr.bf16_vector
                              : c->addr.vector;
}

static double row_nanoseconds(const plan *p)
{
    const addr_tiling *t = (const addr_tiling *)p->tiling;
    return (double)t->rows * (t->columns < p->budget.vector_bytes ? p->budget.costs->addr.short_row
                                                                  : p->budget.costs->addr.row);
}

static int64_t strip_columns(const plan *p)
{
    const addr_tiling *t = (const addr_tiling *)p->tiling;
    const int64_t bytes =
        t->strided ? min64(COPY_TILE_BYTES, p->budget.tile_bytes) : p->budget.tile_bytes;
    return max64(ADDR_STRIP, bytes / t->element_bytes / ADDR_STRIP * ADDR_STRIP);
}

static estimate estimate_rows(const plan *p)
{
    const addr_tiling *t = (const addr_tiling *)p->tiling;
    const bool rereads = t->columns * t->element_bytes > p->budget.l2_bytes / 4 && t->rows > 1;
    return (estimate){
        .reason = rereads ? "rows are so long that vec2 leaves the cache between them"
                          : "each block writes one stretch of memory, and vec2 stays in the cache",
        .phases = 1,
        .units = t->rows,
        .nanoseconds =
            vectors_in(p) * (vector_nanoseconds(p) + (rereads ? p->budget.costs->addr.reread : 0)) +
            row_nanoseconds(p),
    };
}

static void fill_rows(plan *p)
{
    addr_tiling *t = (addr_tiling *)p->tiling;
    t->tile_rows = t->rows;
    t->tile_columns = t->strided ? COPY_TILE_BYTES / t->element_bytes : t->columns;
}

/* Each piece of a row starts the hardware's prefetcher anew. */
static estimate estimate_columns(const plan *p)
{
    const addr_tiling *t = (const addr_tiling *)p->tiling;
    const double restarts = (double)t->rows * p->budget.costs->addr.restart;
    const int64_t later_strips = max64(t->columns - 1, 0) / strip_columns(p);
    return (estimate){
        .reason = "a strip of vec2 stays in L1 while the rows go by, and threads share each row",
        .phases = 1,
        .units = ceil_div(t->columns, ADDR_STRIP),
        .nanoseconds = vectors_in(p) * vector_nanoseconds(p) + row_nanoseconds(p) +
                       (double)later_strips * restarts,
        .shared_nanoseconds = 2 * restarts,
    };
}

static void fill_columns(plan *p)
{
    addr_tiling *t = (addr_tiling *)p->tiling;
    t->tile_rows = t->rows;
    t->tile_columns = strip_columns(p);
}

static estimate estimate_flat(const plan *p)
{
    const addr_tiling *t = (const addr_tiling *)p->tiling;
    if (t->columns > MAX_REPEATS || t->columns == 0)
        return (estimate){"it takes rows of 1 to 64 elements", .refused = true};
    const spread out = t->operands[ADDR_OUT];
    const bool dense =
        out.column_stride == t->element_bytes && out.row_stride == t->columns * t->element_bytes;
    return (estimate){
        .reason = "rows are so short that a vector spans several",
        .phases = 1,
        .units = t->rows,
        .nanoseconds =
            vectors_in(p) * (vector_nanoseconds(p) + p->budget.costs->addr.flat_vector) +
            (dense ? 0 : (double)t->rows * p->budget.costs->addr.short_row / 2) +
            p->budget.costs->repeater_byte * (double)(t->columns * p->budget.vector_bytes) +
            p->budget.costs->addr.flat_setup,
    };
}

/* Whole vectors of vec1, as many as fit in a tile once each element is repeated along its row. */
static void fill_flat(plan *p)
{
    addr_tiling *t = (addr_tiling *)p->tiling;
    const int64_t vectors =
        min64(p->budget.tile_bytes / 4, REPEATED_BYTES) / (t->columns * p->budget.vector_bytes);
    t->tile_rows = max64(1, vectors) * p->budget.vector_bytes / t->element_bytes;
    t->tile_columns = t->columns;
}

static const split splits[] = {
    [ADDR_ROWS] =
        {{"rows", "a block takes whole rows"}, "rows", estimate_rows, fill_rows, .runs_in = PIECES},
    [ADDR_COLUMNS] = {{"columns", "a strip of vec2 is held while the rows go by"},
                      "strips of 64 columns",
                      estimate_columns,
                      fill_columns},
    [ADDR_FLAT] = {{"flat", "one vector spans several short rows"},
                   "rows",
                   estimate_flat,
                   fill_flat,
                   .runs_in = PIECES},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_addr_args, member, summary)
#define DTYPES                                                                              \
    (FLOAT_DTYPES | INDEX_DTYPES | DTYPE(F64) | DTYPE(INT8) | DTYPE(UINT8) | DTYPE(INT16) | \
     DTYPE(BOOL))

static const tk_tensor_info tensors[] = {
    {ARG(input, "broadcasts to [M, N]; needed unless beta is 0"), DTYPES, TK_INPUT,
     .optional = true},
    {ARG(vec1, "[M]"), DTYPES, TK_INPUT},
    {ARG(vec2, "[N]"), DTYPES, TK_INPUT},
    {ARG(out, "[M, N]"), DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    {ARG(beta, "multiplies input (1)"), TK_NUMBER},
    {ARG(alpha, "multiplies the outer product (1)"), TK_NUMBER},
};

static const tk_choice dtypes[] = {{"f32", TK_F32},
                                   {"f16", TK_F16},
                                   {"bf16", TK_BF16},
                                   {"f64", TK_F64},
                                   {"int8", TK_INT8},
                                   {"uint8", TK_UINT8},
                                   {"int16", TK_INT16},
                                   {"int32", TK_INT32},
                                   {"int64", TK_INT64},
                                   {"bool", TK_BOOL},
                                   {0}};
static const tk_choice zero_or_not[] = {{"not zero", 0}, {"zero", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"dtype", ADDR_DTYPE_SHIFT, 6, dtypes},
    {"beta", ADDR_NO_BETA_SHIFT, 1, zero_or_not},
    {"alpha", ADDR_NO_ALPHA_SHIFT, 1, zero_or_not},
};

static const tiling_field tiling_fields[] = {
    TILING_FIELD(addr_tiling, rows),         TILING_FIELD(addr_tiling, columns),
    TILING_FIELD(addr_tiling, transposed),   TILING_FIELD(addr_tiling, tile_rows),
    TILING_FIELD(addr_tiling, tile_columns), {"staged", offsetof(addr_tiling, strided)},
    TILING_FIELD(addr_tiling, streaming),
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_addr_def = {
    .about = {"addr", "add a multiple of an outer product to a matrix", sizeof(tk_addr_args)},
    .number = 4,
    OWN_PARTS,
};
