#include "tiling/affine.h"

const tk_choice tk_cache_choices[] = {
    {"int8", TK_INT8}, {"e4m3fn", TK_E4M3FN}, {"e5m2", TK_E5M2}, {"hifloat8", TK_HIFLOAT8}, {0}};
const tk_choice tk_float_choices[] = {{"f32", TK_F32}, {"f16", TK_F16}, {"bf16", TK_BF16}, {0}};
const tk_choice tk_scale_choices[] = {{"f32", TK_F32}, {"bf16", TK_BF16}, {0}};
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
    nest flat;
    flatten_view(&flat, values);
    if (flat.depth > 1)
        return FAIL(error, TK_ERROR_SHAPE,
                    "%s has shape %s and uneven gaps, but its elements must be evenly spaced", name,
                    SHAPE_OF(values));
    return TK_OK;
}

static channel_values values_of(const view *v)
{
    int64_t step = 0;
    for (int d = 0; d < v->rank; d++)
        if (v->shape[d] > 1)
            step = v->step[d];
    return (channel_values){v->dtype, step};
}

/* Measured in cache with AVX2: a vector to or from int8; what an 8-bit float and a division add to
 * that; starting a row; and an element and a row that are gathered. */
#define VECTOR_NS 0.7
#define FLOAT8_NS 1.0
#define DIVISION_NS 0.4
#define ROW_NS 1.0
#define GATHERED_ELEMENT_NS 1.0
#define GATHERED_ROW_NS 10.0

/* Enough rows to make a whole number of steps, if their factors can be held. */
static int64_t rows_to_join(int64_t channels, int64_t rows)
{
    enum { LEAST_JOINED_CHANNELS = 256 }; /* so that the loop over rows is rarely felt */
    const int64_t for_whole_steps = CHANNEL_GRAIN / min64(channels & -channels, CHANNEL_GRAIN);
    const int64_t wanted = round_up(ceil_div(LEAST_JOINED_CHANNELS, channels), for_whole_steps);
    return max64(1, min64(rows, min64(wanted, HELD_CHANNELS / channels)));
}

void tk_describe_affine(affine_tiling *a, const plan *p, const view *source, const view *target,
                        const view *scales, const view *zero_points, loop rows, bool divides)
{
    *a = (affine_tiling){
        .channels = last_length(source),
        .source_bytes = dtype_bytes(source->dtype),
        .target_bytes = dtype_bytes(target->dtype),
        .source_step = last_step(source),
        .target_step = last_step(target),
        .scales = values_of(scales),
        .zero_points = values_of(zero_points),
        .joined = 1,
        .vector_ns = VECTOR_NS +
                     (source->dtype == TK_INT8 || target->dtype == TK_INT8 ? 0 : FLOAT8_NS) +
                     (divides ? DIVISION_NS : 0),
    };
    const int64_t step =
        p->budget.vector_bytes; /* a step has as many elements as a vector has bytes */
    const bool strided = a->source_step != a->source_bytes || a->target_step != a->target_bytes;
    const bool adjacent = rows.step[AT_SOURCE] == a->channels * a->source_bytes &&
                          rows.step[AT_TARGET] == a->channels * a->target_bytes;
    if (!strided && adjacent && (a->channels & (step - 1)) != 0)
        a->joined = rows_to_join(a->channels, rows.count);
    a->gathered = strided || a->channels * a->joined < step;
    a->streaming = !a->gathered && streaming_pays(p);
}

double tk_affine_nanoseconds(const affine_tiling *a, const budget *b, int64_t rows)
{
    const double channels = (double)a->channels;
    return (double)rows * (a->gathered ? channels * GATHERED_ELEMENT_NS + GATHERED_ROW_NS
                                       : channels * 4 / b->vector_bytes * a->vector_ns +
                                             ROW_NS / (double)a->joined);
}

/* Factors that are contiguous f32 already are only read. */
double tk_hold_nanoseconds(const affine_tiling *a, const budget *b)
{
    const bool ready = a->scales.dtype == TK_F32 && a->scales.step == 4 && !a->zero_points.dtype;
    return (ready ? 0.25 : 1.0) * VECTOR_NS * 4 / b->vector_bytes;
}
