/* The distinct values of a tensor, read flat in row-major order.
 *
 * Integers compare as integers. -0 equals +0, and comes out as +0. NaNs come last in both sorted
 * orders. tk_call_split tells which split a call went on with, once it had seen the data. */
#ifndef TILEKEY_UNIQUE_H
#define TILEKEY_UNIQUE_H

#include "plan.h"

typedef enum tk_order { TK_ASCENDING = 0, TK_DESCENDING = 1, TK_FIRST_SEEN = 2 } tk_order;

typedef struct tk_unique_args {
    size_t size;            /* sizeof(tk_unique_args) */
    const tk_tensor *input; /* f32, f16, bf16, f64, bool, or an integer of 8 to 64 bits */

    /* Out, input's dtype: rank 1, with room for every element. Only the first `count` are written.
     */
    const tk_tensor *output;
    const tk_tensor *count; /* out, int64: rank 0 */

    /* Optional outputs, int32 or int64; int32 only for up to 2^31 - 1 elements. */
    const tk_tensor *inverse; /* input's shape: output[inverse[i]] equals input[i] */
    const tk_tensor *counts;  /* as output */

    int32_t order;         /* a tk_order */
    int32_t distinct_nans; /* each NaN is a value of its own, in input order; not all of them one */

    const tk_tensor *first_indices; /* optional, as counts: where each value first occurs, flat */
} tk_unique_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_UNIQUE_INPUT,
    TK_UNIQUE_OUTPUT,
    TK_UNIQUE_COUNT,
    TK_UNIQUE_INVERSE,
    TK_UNIQUE_COUNTS,
    TK_UNIQUE_FIRST_INDICES
};

TK_API tk_status tk_unique_plan(tk_plan *plan, const tk_unique_args *args,
                                const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_unique(const tk_unique_args *args, const tk_options *options, tk_error *error);

/* The target that Highway sorts with. It picks its own, whatever the plan's is. */
TK_API const char *tk_sort_isa(void);

#endif
