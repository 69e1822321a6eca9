#include <math.h>

#include "tests/reference/reference.h"

enum { MOST_EXPERTS = 2048 };

static void softmax(float *values, int64_t count)
{
    float max = -INFINITY, sums[16] = {0};
    for (int64_t i = 0; i < count; i++)
        max = fmaxf(max, values[i]);
    for (int64_t i = 0; i < count; i++)
        sums[i % 16] += values[i] = reference_exp2((values[i] - max) * 1.44269502f);
    const float sum = reference_sum_of_16(sums);
    for (int64_t i = 0; i < count; i++)
        values[i] /= sum;
}

static int64_t take_largest(const float *logits, bool *taken, int64_t count)
{
    int64_t best = 0;
    for (int64_t i = 0; i < count; i++)
        if (!taken[i] &&
            (taken[best] || logits[i] > logits[best] || (isnan(logits[i]) && !isnan(logits[best]))))
            best = i;
    taken[best] = true;
    return best;
}

static void choose(const tk_route_args *a, int64_t token, int64_t experts, int64_t top_k)
{
    float logits[MOST_EXPERTS] = {0}, weights[MOST_EXPERTS];
    bool taken[MOST_EXPERTS] = {false};
    const int64_t first = token * top_k;
    for (int64_t i = 0; i < experts; i++)
        logits[i] = (float)get_number(a->logits, token * experts + i);
    for (int64_t k = first; k < first + top_k; k++)
        set_bits(a->experts, k,
                 (uint64_t)(a->choices ? get_integer(a->choices, k)
                                       : take_largest(logits, taken, experts)));
    if (a->softmax_over_all)
        softmax(logits, experts);
    for (int64_t k = 0; k < top_k; k++)
        weights[k] = logits[get_integer(a->experts, first + k)];
    if (!a->softmax_over_all)
        softmax(weights, top_k);
    for (int64_t k = 0; k < top_k; k++)
        set_number(a->weights, first + k, weights[k]);
}

void reference_route(const void *arguments)
{
    const tk_route_args *a = arguments;
    const int64_t tokens = a->logits->shape[0], experts = a->logits->shape[1],
                  top_k = a->top_k.as.integer;
    for (int64_t token = 0; token < tokens; token++)
        choose(a, token, experts, top_k);
    for (int64_t expert = 0, place = 0; expert < experts; expert++) {
        for (int64_t k = 0; k < tokens * top_k; k++) {
            if (get_integer(a->experts, k) == expert) {
                set_bits(a->places, k, (uint64_t)place);
                set_bits(a->rows, place++, (uint64_t)(k / top_k));
            }
        }
        set_bits(a->group_index, expert, (uint64_t)place);
    }
}
