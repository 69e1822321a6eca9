#include <math.h>

#include "tests/reference/reference.h"

enum { CHUNK = 128, MOST_CHANNELS = 512 };

float reference_exp2(float x)
{
    if (x < -64)
        return 0;
    if (isnan(x))
        return x;
    const float n = rintf(x), r = x - n;
    static const float terms[] = {0.00967151299f, 0.0555073358f, 0.240222424f, 0.693147004f, 1};
    float p = 0.00132647273f;
    for (int i = 0; i < 5; i++)
        p = fmaf(r, p, terms[i]);
    return ldexpf(p, (int)fminf(n, 200));
}

float reference_sum_of_16(float sums[16])
{
    for (int count = 8; count > 0; count /= 2)
        for (int i = 0; i < count; i++)
            sums[i] = sums[2 * i] + sums[2 * i + 1];
    return sums[0];
}

/* Rounds values to int16 in place, and returns their unit. */
static float to_int16(float *values, int64_t count)
{
    const float top = reference_absmax(values, count, tk_real(1e-30), (tk_scalar){0});
    for (int64_t i = 0; i < count; i++)
        values[i] = isnan(top) ? 0 : rintf(values[i] * (32767 / top));
    return top / 32767;
}

/* One head of one query. */
typedef struct row {
    const tk_attention_args *args;
    int64_t sequence, kv_head;
    float q[MOST_CHANNELS], factor, offset, cap;
    float max, sum, sums[MOST_CHANNELS];
} row;

/* The number of a position's row in the cache. */
static int64_t slot_of(const row *r, int64_t position)
{
    const tk_tensor *table = r->args->page_table;
    const int64_t *shape = r->args->keys->shape;
    const int64_t page =
        table ? get_integer(table, r->sequence * table->shape[1] + position / shape[2])
              : r->sequence;
    return (page * shape[1] + r->kv_head) * shape[2] + position % shape[2];
}

static bool is_scale_cache(const row *r, const tk_tensor *t)
{
    return t && t->rank == 3 &&
           element_count(t) * r->args->keys->shape[3] == element_count(r->args->keys);
}

static float token_scale(const row *r, const tk_tensor *scales, int64_t position)
{
    const float scale =
        is_scale_cache(r, scales) ? (float)get_number(scales, slot_of(r, position)) : 1;
    return r->args->reciprocal_scale ? 1 / scale : scale;
}

static float channel_value(const row *r, const tk_tensor *t, int64_t channel)
{
    return element_count(t) == 1
               ? (float)get_number(t, 0)
               : get_broadcast(t, 4, (const int64_t[]){0, r->kv_head, 0, channel});
}

static float channel_scale(const row *r, const tk_tensor *scales, int64_t channel)
{
    const float scale =
        scales && !is_scale_cache(r, scales) ? channel_value(r, scales, channel) : 1;
    return r->args->reciprocal_scale ? 1 / scale : scale;
}

static double cached(const tk_tensor *cache, int64_t element)
{
    if (cache->dtype != TK_Q8_0 && cache->dtype != TK_Q4_0)
        return get_number(cache, element);
    uint8_t *block = element_at(cache, element);
    const int i = (int)(element % 32);
    const int code =
        cache->dtype == TK_Q8_0 ? (int8_t)block[2 + i] : (block[2 + i % 16] >> i / 16 * 4 & 15) - 8;
    return code * get_number(&(const tk_tensor){block, TK_F16}, 0);
}

/* Of some floats, and as many elements of a cache. */
static float dot(const float *a, const tk_tensor *cache, const int64_t *elements, int64_t count)
{
    double exact = 0;
    float fused = 0;
    for (int64_t i = 0; i < count; i++) {
        const double b = cached(cache, elements[i]);
        exact += (double)a[i] * b;
        fused = fmaf(a[i], (float)b, fused);
    }
    return cache->dtype == TK_INT8 ? (float)exact : fused;
}

static float score_at(const row *r, int64_t position)
{
    const int64_t channels = r->args->keys->shape[3], slot = slot_of(r, position);
    int64_t elements[MOST_CHANNELS];
    for (int64_t c = 0; c < channels; c++)
        elements[c] = slot * channels + c;
    const float x = (dot(r->q, r->args->keys, elements, channels) - r->offset) * r->factor *
                    token_scale(r, r->args->key_scales, position);
    const float e = reference_exp2(-fabsf(x));
    return r->cap > 0 ? copysignf((1 - e) / (1 + e) * r->cap, x) : x;
}

static void add_chunk(row *r, int64_t first, int64_t count)
{
    float weights[CHUNK], sums[16] = {0}, max = -INFINITY;
    int64_t elements[CHUNK];
    for (int64_t i = 0; i < count; i++)
        max = fmaxf(max, weights[i] = score_at(r, first + i));
    for (int64_t i = 0; i < count; i++) {
        const float e = reference_exp2(weights[i] - max);
        sums[(first + i) % 16] += e;
        weights[i] = e == 0 ? 0 : e * token_scale(r, r->args->value_scales, first + i);
        elements[i] = slot_of(r, first + i) * r->args->values->shape[3];
    }
    const float step = r->args->values->dtype == TK_INT8 ? to_int16(weights, count) : 1;
    const float both = fmaxf(r->max, max), kept = reference_exp2(r->max - both),
                added = reference_exp2(max - both);
    r->max = both;
    r->sum = fmaf(reference_sum_of_16(sums), added, r->sum * kept);
    for (int64_t c = 0; c < r->args->values->shape[3]; c++) {
        r->sums[c] =
            fmaf(dot(weights, r->args->values, elements, count), step * added, r->sums[c] * kept);
        for (int64_t i = 0; i < count; i++)
            elements[i]++;
    }
}

static double real_of(tk_scalar number, double unset)
{
    return number.kind == TK_UNSET  ? unset
           : number.kind == TK_REAL ? number.as.real
                                    : (double)number.as.integer;
}

static void start_row(row *r, int64_t number)
{
    const tk_attention_args *a = r->args;
    const int64_t channels = a->keys->shape[3];
    const double scale = real_of(a->scale, 1 / sqrt((double)channels)),
                 cap = real_of(a->softcap, 0);
    for (int64_t c = 0; c < channels; c++)
        r->q[c] =
            (float)get_number(a->q, number * channels + c) * channel_scale(r, a->key_scales, c);
    r->factor = (a->keys->dtype == TK_INT8 ? to_int16(r->q, channels) : 1) *
                (float)(scale * M_LOG2E * (cap > 0 ? 2 / cap : 1));
    r->cap = (float)(cap * M_LOG2E);
    for (int64_t c = 0; a->key_zero_points && c < channels; c++)
        r->offset += r->q[c] * channel_value(r, a->key_zero_points, c);
}

static void attend(row *r, int64_t number, int64_t first, int64_t end)
{
    const tk_attention_args *a = r->args;
    start_row(r, number);
    for (int64_t at = first; at < end; at += CHUNK - at % CHUNK)
        add_chunk(r, at, end - at < CHUNK - at % CHUNK ? end - at : CHUNK - at % CHUNK);
    const float sink =
        a->sinks ? (float)get_number(a->sinks, number % a->q->shape[1]) * 1.44269502f : -INFINITY;
    const float both = fmaxf(r->max, sink), kept = reference_exp2(r->max - both);
    const float share = kept / fmaf(r->sum, kept, reference_exp2(sink - both));
    for (int64_t c = 0; c < a->values->shape[3]; c++) {
        const float v = a->value_zero_points
                            ? r->sums[c] - channel_value(r, a->value_zero_points, c) * r->sum
                            : r->sums[c];
        set_number(a->out, number * a->values->shape[3] + c,
                   first < end ? v * share * channel_scale(r, a->value_scales, c) : 0);
    }
}

void reference_attention(const void *arguments)
{
    const tk_attention_args *a = arguments;
    const int64_t heads = a->q->shape[1];
    for (int64_t s = 0, number = 0; s < a->lengths->shape[0]; s++) {
        const int64_t length = get_integer(a->lengths, s),
                      queries = a->query_lengths ? get_integer(a->query_lengths, s) : 1;
        for (int64_t p = length - queries; p < length; p++) {
            const int64_t first =
                a->window.kind && p >= a->window.as.integer ? p - a->window.as.integer + 1 : 0;
            for (int64_t h = 0; h < heads; h++) {
                row r = {a, s, h / (heads / a->keys->shape[1]), .max = -INFINITY};
                attend(&r, number++, first, a->non_causal ? length : p + 1);
            }
        }
    }
}
