#include <math.h>

#include "tests/reference/recurrence.h"

enum { MAX_CHANNELS = 512 };
#define LOG2E 1.44269502f

static float dot(const float *a, const float *b, int64_t n)
{
    float sums[16] = {0};
    for (int64_t i = 0; i < n; i++)
        sums[i % 16] = fmaf(a[i], b[i], sums[i % 16]);
    return reference_sum_of_16(sums);
}

static void read_row(float *to, const tk_tensor *t, int64_t row, tk_scalar eps)
{
    const int64_t n = t->shape[t->rank - 1];
    for (int64_t i = 0; i < n; i++)
        to[i] = (float)get_number(t, row * n + i);
    if (eps.kind == TK_UNSET)
        return;
    const float factor = 1 / sqrtf(dot(to, to, n) + scalar_or(eps, 0));
    for (int64_t i = 0; i < n; i++)
        to[i] *= factor;
}

static float softplus(float a)
{
    const float e = reference_exp2(fabsf(a) * -LOG2E), z = e / (e + 2);
    float series = 0;
    for (int n = 13; n > 0; n -= 2)
        series = fmaf(z * z, series, 2.0f / (float)n);
    return fmaf(z, series, a < 0 ? 0 : a);
}

static void take_token(const tk_gated_delta_args *a, int64_t token, int64_t head, int64_t slot,
                       bool fresh)
{
    const int64_t heads = a->v->shape[1], height = a->v->shape[2], key_heads = a->k->shape[1],
                  width = a->k->shape[2], at = token * heads + head,
                  key_head = a->tiled_heads ? head % key_heads : head * key_heads / heads;
    float q[MAX_CHANNELS] = {0}, k[MAX_CHANNELS] = {0}, s[MAX_CHANNELS];
    read_row(q, a->q, token * key_heads + key_head, a->norm_eps);
    read_row(k, a->k, token * key_heads + key_head, a->norm_eps);
    float g = (float)get_number(a->g, at), beta = (float)get_number(a->beta, at);
    if (a->g_scales) {
        g = softplus(g + (float)get_number(a->g_biases, head)) *
            (float)get_number(a->g_scales, head);
        beta = reference_gate_of(TK_SIGMOID, beta, 0, 0);
    }
    const float decay = reference_exp2(g * LOG2E > 64 ? 64 : g * LOG2E),
                scale = scalar_or(a->scale, (float)(1 / sqrt((double)width)));
    for (int64_t j = 0; j < height; j++) {
        const int64_t first = ((slot * heads + head) * height + j) * width;
        for (int64_t i = 0; i < width; i++)
            s[i] = fresh ? 0 : (float)get_number(a->state, first + i);
        const float v = (float)get_number(a->v, at * height + j),
                    delta = fmaf(-decay, dot(s, k, width), v) * beta;
        for (int64_t i = 0; i < width; i++) {
            s[i] = fmaf(delta, k[i], s[i] * decay);
            set_number(a->state, first + i, s[i]);
        }
        set_number(a->out, at * height + j, dot(s, q, width) * scale);
    }
}

void reference_gated_delta(const void *arguments)
{
    const tk_gated_delta_args *a = arguments;
    const int64_t tokens = a->v->shape[0];
    for (int64_t i = 0, token = 0; token < tokens; i++) {
        const reference_sequence s = SEQUENCE_OF(a, tokens, i);
        for (int64_t p = 0; p < s.length; p++, token++)
            for (int64_t head = 0; head < a->v->shape[1]; head++)
                take_token(a, token, head, s.slot, s.fresh && p == 0);
    }
}
