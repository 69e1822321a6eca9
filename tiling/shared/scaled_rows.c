#include "tiling/shared/scaled_rows.h"

const tk_choice tk_cache_choices[] = {{"int8", TK_INT8}, {"e4m3fn", TK_E4M3FN},
                                      {"e5m2", TK_E5M2}, {"hifloat8", TK_HIFLOAT8},
                                      {"f16", TK_F16},   {"bf16", TK_BF16},
                                      {"f32", TK_F32},   {"q8_0", TK_Q8_0},
                                      {"q4_0", TK_Q4_0}, {0}};
const tk_choice tk_float_choices[] = {{"f32", TK_F32}, {"f16", TK_F16}, {"bf16", TK_BF16}, {0}};
const tk_choice tk_scale_choices[] = {
    {"f32", TK_F32}, {"bf16", TK_BF16}, {"none", TK_NO_DTYPE}, {0}};
const tk_choice tk_zero_point_choices[] = {
    {"none", TK_NO_DTYPE}, {"int32", TK_INT32}, {"bf16", TK_BF16}, {0}};

tk_status tk_check_channel_values(const view *values, const char *name, int64_t channels,
                                  tk_error *error)
{
    if (!present(values))
        return TK_OK;
    if (values->elements != 1 && values->elements != channels)
        return FAIL(error, TK_ERROR_SHAPE,
                    "%s has shape %s, but it must have one element, or one for each of the %" PRId64
                    " channels",
                    name, SHAPE_OF(values), channels);
    if (values->rank <= 1 || values->elements == 0)
        return TK_OK;
    loops flat;
    flatten_view(&flat, values);
    if (flat.depth > 1)
        return FAIL(error, TK_ERROR_SHAPE,
                    "%s has shape %s and uneven gaps, but its elements must be evenly spaced", name,
                    SHAPE_OF(values));
    return TK_OK;
}

tk_status tk_check_row_values(const view *values, const char *name, int rank, const int64_t *shape,
                              const char *spans, tk_error *error)
{
    bool fits = values->rank <= rank;
    for (int d = 0; fits && d < values->rank; d++)
        fits = values->shape[d] == 1 || values->shape[d] == shape[rank - values->rank + d];
    if (!fits)
        return FAIL(error, TK_ERROR_SHAPE, "%s has shape %s, but it must broadcast to the %s, %s",
                    name, SHAPE_OF(values), spans, tk_shape_phrase(rank, shape).text);
    return TK_OK;
}

static channel_values values_of(const view *v, scale_form form)
{
    int64_t stride = 0;
    for (int d = 0; form == PER_CHANNEL && d < v->rank; d++)
        if (v->shape[d] > 1)
            stride = v->stride[d];
    return (channel_values){v->dtype, stride};
}

/* From here on, repeating the factors costs less than starting each row. */
enum { MANY_ROWS = 64 };

/* Enough rows to make a whole number of steps, if their factors can be held. */
static int64_t rows_to_join(int64_t channels, int64_t rows)
{
    enum { LEAST_JOINED_CHANNELS = 512 }; /* so that the loop over rows is rarely felt */
    const int64_t for_whole_steps = CHANNEL_GRAIN / min64(channels & -channels, CHANNEL_GRAIN);
    const int64_t wanted = round_up(ceil_div(LEAST_JOINED_CHANNELS, channels), for_whole_steps);
    return max64(1, min64(rows, min64(wanted, HELD_CHANNELS / channels)));
}

void tk_describe_scaled_rows(scaled_rows_tiling *a, const plan *p,
                             const view *const tensors[LOOP_TENSORS], scale_form form,
                             const loop *rows, bool divides)
{
    const view *src = tensors[AT_SRC], *dst = tensors[AT_DST];
    a->channels = last_length(src);
    a->src_bytes = dtype_bytes(src->dtype);
    a->dst_bytes = dtype_bytes(dst->dtype);
    a->src_stride = last_stride(src);
    a->dst_stride = last_stride(dst);
    a->dst_shift = __builtin_ctz((unsigned)dtype_table[dst->dtype].elements);
    a->form = form;
    a->scales = values_of(tensors[AT_SCALES], form);
    a->zero_points = values_of(tensors[AT_ZERO_POINTS], form);
    const budget *b = &p->budget;
    const uint64_t float8 = CACHE_DTYPES & ~DTYPE(INT8);
    a->vector_ns =
        b->costs->scaled_rows.vector +
        ((float8 >> src->dtype | float8 >> dst->dtype) & 1 ? b->costs->scaled_rows.float8 : 0) +
        (a->dst_shift ? b->costs->row_quant.blocks : 0) +
        (a->dst_bytes == 2 ? b->costs->scaled_rows.halves : 0) +
        (a->src_bytes == 2 ? b->costs->scaled_rows.read_halves : 0) +
        (divides || form == MEASURED ? b->costs->scaled_rows.division : 0);

    const int64_t step = p->budget.vector_bytes; /* as many elements as a vector has bytes */
    const bool strided = a->src_stride != a->src_bytes || a->dst_stride != a->dst_bytes;
    const bool adjacent = rows->stride[AT_SRC] == a->channels * a->src_bytes &&
                          rows->stride[AT_DST] == a->channels * a->dst_bytes;
    const bool may_merge = form == PER_CHANNEL && !a->dst_shift;
    const bool joins = may_merge && !strided && adjacent && a->channels > 0 &&
                       ((a->channels & (step - 1)) != 0 || rows->count >= MANY_ROWS);
    a->joined = joins ? rows_to_join(a->channels, rows->count) : 1;
    a->gathered = may_merge && a->channels * a->joined < step;
    a->strided = strided && !a->gathered;
    a->streaming = !a->gathered && !a->strided && streaming_pays(p);
}

double tk_scaled_rows_nanoseconds(const scaled_rows_tiling *a, const budget *b, int64_t rows)
{
    const double channels = (double)a->channels;
    return (double)rows *
           (a->gathered || a->strided
                ? channels * b->costs->gathered_element + b->costs->scaled_rows.gathered_row
                : channels * 4 / b->vector_bytes * a->vector_ns +
                      b->costs->scaled_rows.row / (double)a->joined +
                      (a->form == PER_CHANNEL ? 0 : b->costs->scaled_rows.scaled_row));
}

/* Factors that are contiguous f32 already are only read. */
double tk_hold_nanoseconds(const scaled_rows_tiling *a, const budget *b)
{
    if (a->form != PER_CHANNEL || !a->scales.dtype)
        return 0;
    const bool ready = a->scales.dtype == TK_F32 && a->scales.stride == 4 && !a->zero_points.dtype;
    return (ready ? 0.25 : 1.0) * b->costs->scaled_rows.vector * 4 / b->vector_bytes;
}
