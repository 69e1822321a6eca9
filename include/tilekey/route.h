/* Chooses each token's experts, and lists the tokens by expert, as tk_matmul, tk_swiglu_quant and
 * tk_combine take them.
 *
 * The choices are the top_k largest logits, largest first. A tie goes to the lower expert, and a
 * NaN counts as the largest. */
#ifndef TILEKEY_ROUTE_H
#define TILEKEY_ROUTE_H

#include "plan.h"

typedef struct tk_route_args {
    size_t size;              /* sizeof(tk_route_args) */
    const tk_tensor *logits;  /* f32, f16, bf16: [T, E], with E up to 2048 */
    const tk_tensor *choices; /* optional; int32, int64: [T, top_k], if the caller has made them */

    const tk_tensor *weights; /* out; f32: [T, top_k], the softmax of the chosen logits */

    /* Out; each int32 or int64. */
    const tk_tensor *experts;     /* [T, top_k] */
    const tk_tensor *places;      /* [T, top_k]: where in `rows` each choice went */
    const tk_tensor *rows;        /* [T * top_k]: tokens, in order of expert and then of token */
    const tk_tensor *group_index; /* [E]: running totals of the experts' rows */

    tk_scalar top_k; /* from 1 to E */
    int32_t
        softmax_over_all; /* and not over the chosen alone, so that weights add up to less than 1 */
} tk_route_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_ROUTE_LOGITS,
    TK_ROUTE_CHOICES,
    TK_ROUTE_WEIGHTS,
    TK_ROUTE_EXPERTS,
    TK_ROUTE_PLACES,
    TK_ROUTE_ROWS,
    TK_ROUTE_GROUP_INDEX
};

TK_API tk_status tk_route_plan(tk_plan *plan, const tk_route_args *args, const tk_options *options,
                               tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_route(const tk_route_args *args, const tk_options *options, tk_error *error);

#endif
