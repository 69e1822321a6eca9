/* route's driver: a counting sort of the choices, by expert. */
#include <string.h>

#include "kernels/route/route_stages.h"
#include "kernels/shared/index.h"

static char *element_of(const call *c, int tensor, int64_t i, int64_t j)
{
    const operand *o = &((const route_tiling *)tiling_of(c))->tensors[tensor];
    return c->buffers[tensor] + offset_at(o, i, j);
}

static void write_index(const call *c, int tensor, int64_t i, int64_t j, int64_t value)
{
    if (((const route_tiling *)tiling_of(c))->tensors[tensor].dtype == TK_INT32)
        *(int32_t *)element_of(c, tensor, i, j) = (int32_t)value;
    else
        *(int64_t *)element_of(c, tensor, i, j) = value;
}

static int32_t *counts_of(const call *c, int block)
{
    return (int32_t *)(c->workspace + block * ((const route_tiling *)tiling_of(c))->count_bytes);
}

static void choose_and_count(const call *c, range tokens, int32_t *counts)
{
    const route_tiling *t = tiling_of(c);
    const route_stages *stages = stages_of(c);
    const operand *logits = &t->tensors[TK_ROUTE_LOGITS], *given = &t->tensors[TK_ROUTE_CHOICES];
    _Alignas(CACHE_LINE) float values[MAX_EXPERTS], weights[MAX_EXPERTS];
    int32_t chosen[MAX_EXPERTS];
    memset(counts, 0, (size_t)t->count_bytes);
    memset(values, 0, (size_t)t->count_bytes);
    for (int64_t token = tokens.first; token < tokens.end; token++) {
        tk_read_floats(stages->floats, values, element_of(c, TK_ROUTE_LOGITS, token, 0),
                       logits->dtype, logits->stride[1], t->experts);
        if (!given->dtype)
            stages->choose(chosen, t->top_k, values, t->experts);
        if (t->over_all)
            stages->softmax(values, t->experts);
        for (int64_t k = 0; k < t->top_k; k++) {
            const int64_t expert =
                given->dtype ? index_at(c->buffers[TK_ROUTE_CHOICES], given, token, k) : chosen[k];
            weights[k] = values[expert];
            counts[expert]++;
            write_index(c, TK_ROUTE_EXPERTS, token, k, expert);
        }
        if (!t->over_all)
            stages->softmax(weights, t->top_k);
        tk_write_floats(stages->floats, element_of(c, TK_ROUTE_WEIGHTS, token, 0), TK_F32,
                        t->tensors[TK_ROUTE_WEIGHTS].stride[1], weights, t->top_k);
    }
}

static void place_choices(const call *c, range tokens, int block)
{
    const route_tiling *t = tiling_of(c);
    int32_t next[MAX_EXPERTS], total = 0;
    for (int64_t expert = 0; expert < t->experts; expert++) {
        next[expert] = total;
        for (int other = 0; other < c->plan->blocks; other++) {
            next[expert] += other < block ? counts_of(c, other)[expert] : 0;
            total += counts_of(c, other)[expert];
        }
        if (block == 0)
            write_index(c, TK_ROUTE_GROUP_INDEX, expert, 0, total);
    }
    for (int64_t token = tokens.first; token < tokens.end; token++) {
        for (int64_t k = 0; k < t->top_k; k++) {
            const int64_t place = next[index_at(c->buffers[TK_ROUTE_EXPERTS],
                                                &t->tensors[TK_ROUTE_EXPERTS], token, k)]++;
            write_index(c, TK_ROUTE_PLACES, token, k, place);
            write_index(c, TK_ROUTE_ROWS, place, 0, token);
        }
    }
}

static void run(const call *c, const task *k)
{
    if (k->phase == 0)
        choose_and_count(c, units_of(c, k), counts_of(c, k->block));
    else
        place_choices(c, units_of(c, k), k->block);
}

static tk_status check(call *c, tk_error *error)
{
    const route_tiling *t = tiling_of(c);
    const operand *given = &t->tensors[TK_ROUTE_CHOICES];
    return tk_check_index_matrix(c->buffers[TK_ROUTE_CHOICES], given, "choices",
                                 given->dtype ? t->tokens : 0, t->top_k, t->experts, "experts",
                                 error);
}

const driver tk_route_driver = {.check = check, .run = run};
