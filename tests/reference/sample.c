#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "tests/reference/reference.h"

typedef struct entry {
    float logit;
    int64_t token, weight;
} entry;

static bool is_above(float a, float b)
{
    return a > b || (isnan(a) && !isnan(b));
}

static int by_token(const void *a, const void *b)
{
    return (int)(((const entry *)a)->token - ((const entry *)b)->token);
}

static int by_logit(const void *a, const void *b)
{
    const float x = ((const entry *)a)->logit, y = ((const entry *)b)->logit;
    return is_above(x, y) ? -1 : is_above(y, x) ? 1 : by_token(a, b);
}

static int by_weight(const void *a, const void *b)
{
    return (int)(((const entry *)b)->weight - ((const entry *)a)->weight);
}

static float real_at(const tk_tensor *t, int64_t row, float absent)
{
    return t ? (float)get_number(t, row % element_count(t)) : absent;
}

static int64_t integer_at(const tk_tensor *t, int64_t row)
{
    return t ? get_integer(t, row % element_count(t)) : 0;
}

static uint64_t splitmix64(uint64_t x)
{
    x += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

/* The entries come sorted by logit, and are left in any order. */
static int64_t draw(const tk_sample_args *a, int64_t row, entry *e, int64_t n)
{
    const float temperature = real_at(a->temperature, row, 1), top_p = real_at(a->top_p, row, 1),
                min_p = real_at(a->min_p, row, 0), max = e[0].logit;
    const int64_t top_k = integer_at(a->top_k, row);
    if (a->choices)
        return integer_at(a->choices, row);
    if (!(temperature > 0) || !isfinite(max))
        return e[0].token;
    const float factor = fmaxf(fminf(1.44269502f / temperature, FLT_MAX), FLT_MIN);
    int64_t total = 0;
    for (int64_t i = 0; i < n; i++) {
        const float weight = floorf(reference_exp2((e[i].logit - max) * factor) * 0x1p30f + 0.5f);
        const bool dropped = (top_k > 0 && top_k < n && e[i].logit < e[top_k - 1].logit) ||
                             (min_p > 0 && weight < fminf(min_p, 1) * 0x1p30f);
        total += e[i].weight = dropped ? 0 : (int64_t)weight;
    }
    qsort(e, (size_t)n, sizeof *e, by_weight);
    int64_t kept = e[0].weight;
    for (int64_t i = 1; i < n; i++) {
        if (top_p < 1 && (double)kept >= top_p * (double)total && e[i].weight < e[i - 1].weight)
            for (int64_t j = i; j < n; j++)
                e[j].weight = 0;
        kept += e[i].weight;
    }
    qsort(e, (size_t)n, sizeof *e, by_token);
    const uint64_t bits = splitmix64(splitmix64((uint64_t)integer_at(a->seeds, row)) +
                                     (uint64_t)integer_at(a->positions, row) * 0x9E3779B97F4A7C15);
    int64_t place = (int64_t)((unsigned __int128)bits * (uint64_t)kept >> 64), token = 0;
    while (token < n - 1 && (place -= e[token].weight) >= 0)
        token++;
    return token;
}

static double log_of_sum(const tk_tensor *logits, int64_t first, int64_t n, float max)
{
    double sum = 0, series = 0;
    for (int64_t tile = 0; tile < n; tile += 1024) {
        float sums[16] = {0};
        for (int64_t i = tile; i < n && i < tile + 1024; i++)
            sums[i % 16] +=
                reference_exp2(((float)get_number(logits, first + i) - max) * 1.44269502f);
        sum += reference_sum_of_16(sums);
    }
    const int exponent = ilogb(sum);
    const double m = ldexp(sum, -exponent), z = (m - 1) / (m + 1);
    for (int k = 10; k >= 0; k--)
        series = series * (z * z) + 1.0 / (2 * k + 1);
    return 2 * z * series + exponent * M_LN2;
}

static void sample_row(const tk_sample_args *a, int64_t row, entry *e, int64_t n)
{
    const int64_t top_n = a->top_n.kind == TK_UNSET ? 0 : a->top_n.as.integer;
    for (int64_t i = 0; i < n; i++)
        e[i] = (entry){(float)get_number(a->logits, row * n + i), i};
    qsort(e, (size_t)n, sizeof *e, by_logit);
    const int64_t token = draw(a, row, e, n);
    const float logit = (float)get_number(a->logits, row * n + token);
    set_bits(a->tokens, row, (uint64_t)token);

    qsort(e, (size_t)n, sizeof *e, by_logit);
    uint64_t rank = 0;
    for (int64_t i = 0; i < n; i++)
        rank += !is_above(logit, e[i].logit);
    if (a->ranks)
        set_bits(a->ranks, row, rank);
    for (int64_t i = 0; a->top_tokens && i < top_n; i++)
        set_bits(a->top_tokens, row * top_n + i, (uint64_t)e[i].token);
    const float max = e[0].logit + 0.0f;
    const double log_sum = isfinite(max) ? log_of_sum(a->logits, row * n, n, max) : NAN;
    for (int64_t i = 0; a->logprobs && i <= top_n; i++)
        set_number(a->logprobs, row * (top_n + 1) + i,
                   (float)((i ? e[i - 1].logit : logit) + 0.0 - max - log_sum));
}

void reference_sample(const void *arguments)
{
    const tk_sample_args *a = arguments;
    entry *entries = calloc((size_t)a->logits->shape[1], sizeof *entries);
    for (int64_t row = 0; entries && row < a->logits->shape[0]; row++)
        sample_row(a, row, entries, a->logits->shape[1]);
    free(entries);
}
