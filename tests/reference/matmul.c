#include <math.h>
#include <stdlib.h>

#include "tests/reference/packed.h"
#include "tests/reference/reference.h"

/* A row of x: values, or codes with a scale for each. */
typedef struct x_row {
    float *values, *scales;
    double zero_point;
    bool one_scale, is_q8_K;
} x_row;

static void read_ggml(x_row *r, const tk_tensor *x, int64_t first, int64_t k)
{
    const int64_t length = tk_dtype_about(x->dtype)->elements;
    const tk_dtype d = x->dtype == TK_Q8_0 ? TK_F16 : TK_F32;
    r->is_q8_K = x->dtype == TK_Q8_K;
    for (int64_t i = 0; i < k; i++) {
        int8_t *block = element_at(x, first + i / length * length);
        r->scales[i] = (float)get_number(&(const tk_tensor){block, d}, 0);
        r->values[i] = block[tk_dtype_about(d)->bytes + i % length];
    }
}

/* The columns under one value of `scale`. */
static int64_t scale_span(int64_t k, int64_t count)
{
    for (int64_t span = 32; count > 1 && span <= 128; span *= 2)
        if ((k + span - 1) / span == count)
            return span;
    return count > 1 ? k / count : k + 1;
}

static void read_codes(x_row *r, const tk_tensor *x, const tk_tensor *scale, int64_t row, int64_t k)
{
    const int64_t elements = scale ? element_count(scale) : 0;
    const int64_t count = elements > 1 && scale->rank == x->rank ? scale->shape[x->rank - 1] : 1;
    r->one_scale = count == 1;
    for (int64_t i = 0; i == 0 || i < k; i++)
        r->scales[i] =
            elements ? (float)get_number(scale, (row * count + i / scale_span(k, count)) % elements)
                     : 1;
    for (int64_t i = 0; i < k; i++)
        r->values[i] = (float)get_number(x, row * k + i) - (x->dtype == TK_UINT8 ? 128.0f : 0);
}

static void quantise(x_row *r, tk_layout layout, int64_t k)
{
    const bool k_quant = packed_is_k_quant(layout), whole = layout == TK_LAYOUT_INT8;
    const tk_tensor y = {malloc(2 * (size_t)k + 1), k_quant ? TK_Q8_K : TK_INT8, 1, .shape = {k}};
    const tk_tensor scale = {malloc((size_t)k + 4), TK_F32, (int16_t)!whole, .shape = {k / 32}};
    reference_quantize(
        &(const tk_quantize_args){.x = &(const tk_tensor){r->values, TK_F32, 1, .shape = {k}},
                                  .y = &y,
                                  .scale = &scale,
                                  .block_size = whole || k_quant ? 0 : 32});
    if (k_quant)
        read_ggml(r, &y, 0, k);
    else
        read_codes(r, &y, &scale, 0, k);
    free(y.data);
    free(scale.data);
}

static void read_row(x_row *r, const tk_matmul_args *args, int64_t row, int64_t k)
{
    const tk_tensor *x = args->x, *zero_point = args->zero_point;
    r->one_scale = r->is_q8_K = false;
    r->zero_point = zero_point ? get_number(zero_point, row % element_count(zero_point)) -
                                     (x->dtype == TK_UINT8 ? 128 : 0)
                               : 0;
    if (x->dtype == TK_Q8_0 || x->dtype == TK_Q8_K) {
        read_ggml(r, x, row * k, k);
    } else if (x->dtype == TK_INT8 || x->dtype == TK_UINT8) {
        read_codes(r, x, args->scale, row, k);
    } else {
        for (int64_t i = 0; i < k; i++)
            r->values[i] = (float)get_number(x, row * k + i);
        if (!packed_holds_floats((tk_layout)args->packing.layout))
            quantise(r, (tk_layout)args->packing.layout, k);
    }
}

/* ---- The four sums. `weights` has one output's floats or integers. ---- */

static float float_sum(const x_row *x, const float *weights, int64_t k)
{
    float sum = 0;
    for (int64_t first = 0; first < k; first += 64) {
        float part = 0;
        for (int64_t i = first; i < first + 64 && i < k; i++)
            part = fmaf(weights[i], x->values[i], part);
        sum += part;
    }
    return sum;
}

static float integer_sum(const x_row *x, const float *weights, int64_t k)
{
    int64_t products = 0, weight_sum = 0;
    for (int64_t i = 0; i < k; i++) {
        products += (int64_t)(weights[i] * x->values[i]);
        weight_sum += (int64_t)weights[i];
    }
    return (float)((double)products - x->zero_point * (double)weight_sum) * x->scales[0];
}

static float block_sums(const x_row *x, const float *weights, const packed *w, int64_t n)
{
    const int length = packed_run_length(w->layout);
    float sum = 0;
    for (int64_t first = 0; first < w->k; first += length) {
        int products = 0, codes = 0;
        for (int64_t i = first; i < first + length && i < w->k; i++) {
            products += (int)(weights[i] * x->values[i]);
            codes += (int)x->values[i];
        }
        const float scale = w->layout == TK_LAYOUT_INT8 ? 1 : packed_scale(w, n, first);
        float term = w->group_size || fabsf(scale) < 0x1p105f ? (float)products * scale : NAN;
        if (packed_has_min(w->layout))
            term = fmaf(packed_min(w, n, first), (float)codes, term);
        sum = fmaf(term, x->scales[first], sum);
    }
    return sum;
}

static float superblock_sums(const x_row *x, const float *weights, const packed *w, int64_t n)
{
    const bool has_min = packed_has_min(w->layout);
    float sum = 0;
    for (int64_t first = 0; first < w->k; first += 256) {
        int64_t products = 0, mins = 0;
        for (int64_t run = first; run < first + 256; run += 16) {
            const int64_t s = packed_sub_scale(w, n, run),
                          m = has_min ? packed_sub_min(w, n, run) : 0;
            for (int64_t i = run; i < run + 16; i++) {
                products += s * (int64_t)(weights[i] * x->values[i]);
                mins += m * (int64_t)x->values[i];
            }
        }
        const tk_tensor d = packed_header(w, n, first, 0, TK_F16),
                        dmin = packed_header(w, n, first, 2, TK_F16);
        float term = (float)products * (float)get_number(&d, 0);
        if (has_min)
            term = fmaf((float)mins, -(float)get_number(&dmin, 0), term);
        sum = fmaf(term, x->scales[first], sum);
    }
    return sum;
}

/* -1 past the last. */
static int64_t expert_of(const tk_matmul_args *args, int64_t row)
{
    int64_t end = 0;
    for (int64_t e = 0; args->group_index && e < element_count(args->group_index); e++) {
        end = get_integer(args->group_index, e) + (args->group_list_type == TK_COUNT ? end : 0);
        if (row < end)
            return e;
    }
    return args->group_index ? -1 : 0;
}

static void decode_expert(float *weights, const packed *w)
{
    for (int64_t i = 0; i < w->n * w->k; i++)
        weights[i] = packed_holds_floats(w->layout) ? packed_value(w, i / w->k, i % w->k)
                                                    : (float)packed_integer(w, i / w->k, i % w->k);
}

static float output(const x_row *x, const float *weights, const packed *w, int64_t n)
{
    if (packed_holds_floats(w->layout))
        return float_sum(x, weights, w->k);
    if (packed_is_k_quant(w->layout) && x->is_q8_K)
        return superblock_sums(x, weights, w, n);
    if (w->layout != TK_LAYOUT_INT8)
        return block_sums(x, weights, w, n);
    return (x->one_scale ? integer_sum(x, weights, w->k) : block_sums(x, weights, w, n)) *
           packed_scale(w, n, 0);
}

void reference_matmul(const void *arguments)
{
    const tk_matmul_args *args = arguments;
    const int64_t n = args->packing.n.as.integer, k = args->packing.k.as.integer;
    float *memory = calloc((size_t)((n + 2) * (k + 1)), sizeof *memory),
          *weights = memory + 2 * (k + 1);
    x_row x = {memory, memory + k + 1};
    for (int64_t row = 0, decoded = -1; memory && row * n < element_count(args->y); row++) {
        const int64_t expert = expert_of(args, row);
        for (int64_t i = 0; expert < 0 && i < n; i++)
            set_number(args->y, row * n + i, 0);
        if (expert < 0)
            continue;
        const packed w = packed_expert(args->w, &args->packing, expert);
        if (decoded != expert)
            decode_expert(weights, &w);
        decoded = expert;
        read_row(&x, args, args->rows ? get_integer(args->rows, row) : row, k);
        for (int64_t i = 0; i < n; i++) {
            const float value = output(&x, weights + i * k, &w, i);
            set_number(args->y, row * n + i,
                       args->bias ? value + (float)get_number(args->bias, expert * n + i) : value);
        }
    }
    free(memory);
}
