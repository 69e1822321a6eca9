#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/reference/reference.h"

/* -1 for a row past the last group. */
static int64_t group_of(const tk_quantize_args *args, int64_t row)
{
    if (!args->group_index)
        return 0;
    int64_t end = 0;
    for (int64_t g = 0; g < args->group_index->shape[0]; g++) {
        end = get_integer(args->group_index, g) + (args->group_list_type == TK_COUNT ? end : 0);
        if (row < end)
            return g;
    }
    return -1;
}

static float factor(const tk_quantize_args *args, const tk_tensor *factors, int64_t group,
                    int64_t column)
{
    const int64_t each =
        element_count(factors) / (args->group_index ? args->group_index->shape[0] : 1);
    return (float)get_number(factors, group * each + column % each);
}

static float largest_magnitude(const float *values, int64_t count)
{
    float absmax = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return NAN;
        absmax = fmaxf(absmax, fabsf(values[i]));
    }
    return absmax;
}

float reference_absmax(const float *values, int64_t count, tk_scalar floor, tk_scalar ceiling)
{
    const float absmax = largest_magnitude(values, count);
    return isnan(absmax)
               ? NAN
               : fmaxf(fminf(absmax, scalar_or(ceiling, INFINITY)), scalar_or(floor, 1e-8f));
}

float reference_q(tk_dtype dtype)
{
    static const float q[] = {[TK_INT8] = 127,   [TK_UINT8] = 127,  [TK_INT4] = 7,
                              [TK_E4M3FN] = 448, [TK_E5M2] = 57344, [TK_HIFLOAT8] = 15};
    return q[dtype];
}

static void set_y(const tk_tensor *y, int64_t number, float value)
{
    set_bits(y, number,
             y->dtype == TK_UINT8 ? encode(TK_INT8, value) + 128 : encode(y->dtype, value));
}

/* Each of these writes `count` values of y from number `first` on, under scale number `span`. */
static void symmetric(const tk_quantize_args *args, const float *t, int64_t first, int64_t count,
                      int64_t span)
{
    const float q = reference_q(args->y->dtype),
                absmax = reference_absmax(t, count, args->top_floor, args->top_ceiling);
    for (int64_t i = 0; i < count; i++)
        set_y(args->y, first + i, isnan(absmax) ? 0 : t[i] * (q / absmax));
    set_number(args->scale, span, args->scale_is_multiplier ? q / absmax : absmax / q);
}

static void asymmetric(const tk_quantize_args *args, const float *t, int64_t first, int64_t count,
                       int64_t span)
{
    const float absmax = largest_magnitude(t, count);
    float least = count ? t[0] : 0, most = least;
    for (int64_t i = 0; i < count; i++) {
        least = fminf(least, t[i]);
        most = fmaxf(most, t[i]);
    }
    const bool non_finite = isnan(absmax) || isinf(most - least);
    const float scale =
        non_finite
            ? NAN
            : fmaxf(fmaxf(most - least, absmax / 32768), scalar_or(args->top_floor, 1e-8f)) / 255;
    const float zero_point = non_finite ? 0 : rintf(-128 - least / scale);
    for (int64_t i = 0; i < count; i++)
        set_y(args->y, first + i, t[i] * (1 / scale) + zero_point);
    set_number(args->scale, span, args->scale_is_multiplier ? 1 / scale : scale);
    set_number(args->zero_point, span, zero_point + (args->y->dtype == TK_UINT8 ? 128.0 : 0));
}

/* These assume a little-endian machine. */
static void q8_0(uint8_t *block, const float *t)
{
    const float absmax = largest_magnitude(t, 32);
    const uint64_t d = encode(TK_F16, absmax / 127);
    memcpy(block, &d, 2);
    for (int i = 0; i < 32; i++)
        block[2 + i] = isfinite(127 / absmax) ? (uint8_t)encode(TK_INT8, t[i] * (127 / absmax)) : 0;
}

static void q8_K(uint8_t *block, const float *t)
{
    const float absmax = largest_magnitude(t, 256);
    int first = 0;
    while (first < 255 && fabsf(t[first]) != absmax)
        first++;
    const float multiplier = isnan(absmax) ? NAN : -127 / t[first];
    const uint64_t d = encode(TK_F32, isinf(multiplier) ? 0 : 1 / multiplier);
    int16_t sums[16] = {0};
    for (int i = 0; i < 256; i++) {
        block[4 + i] = isfinite(multiplier) ? (uint8_t)encode(TK_INT8, t[i] * multiplier) : 0;
        sums[i / 16] = (int16_t)(sums[i / 16] + (int8_t)block[4 + i]);
    }
    memcpy(block, &d, 4);
    memcpy(block + 260, sums, sizeof sums);
}

static void write_row(const tk_quantize_args *args, const float *t, int64_t row, int64_t n)
{
    const tk_tensor *y = args->y;
    const int64_t size = args->block_size;
    if (y->dtype == TK_Q8_0 || y->dtype == TK_Q8_K) {
        for (int64_t i = 0; i < n; i += y->dtype == TK_Q8_0 ? 32 : 256)
            (y->dtype == TK_Q8_0 ? q8_0 : q8_K)(element_at(y, row * n + i), t + i);
    } else if (!args->scale) {
        for (int64_t i = 0; i < n; i++)
            set_y(y, row * n + i, t[i]);
    } else if (size) {
        for (int64_t i = 0; i < n; i += size)
            symmetric(args, t + i, row * n + i, n - i < size ? n - i : size,
                      row * ((n + size - 1) / size) + i / size);
    } else {
        (args->quant_mode == TK_ASYMMETRIC ? asymmetric : symmetric)(args, t, row * n, n, row);
    }
}

void reference_row_quant(const tk_quantize_args *args, value_source *value, const void *context)
{
    const int64_t n = args->y->shape[args->y->rank - 1];
    int64_t rows = 1;
    for (int d = 0; d < args->y->rank - 1; d++)
        rows *= args->y->shape[d];
    float *t = calloc((size_t)n + 256, sizeof *t);
    for (int64_t row = 0; t && row < rows; row++) {
        const int64_t group = group_of(args, row);
        for (int64_t column = 0; column < n; column++) {
            t[column] = value(context, row, column, n);
            if (args->smooth_scales && group >= 0)
                t[column] *= factor(args, args->smooth_scales, group, column);
            if (args->offsets && group >= 0)
                t[column] += factor(args, args->offsets, group, column);
        }
        write_row(args, t, row, n);
    }
    free(t);
}

static float plain(const void *x, int64_t row, int64_t column, int64_t columns)
{
    return (float)get_number(x, row * columns + column);
}

void reference_quantize(const void *arguments)
{
    const tk_quantize_args *args = arguments;
    reference_row_quant(args, plain, args->x);
}
