/* One vector for each sequence, from the rows of its tokens.
 *
 * A sum is a chain of additions from 0, over rising positions. A sequence with no rows to pool
 * gives zeros. */
#ifndef TILEKEY_POOL_H
#define TILEKEY_POOL_H

#include "plan.h"

typedef enum tk_pooling {
    TK_POOL_MEAN = 0, /* the sum / the count */
    TK_POOL_FIRST = 1,
    TK_POOL_LAST = 2,
    TK_POOL_MAX = 3,           /* NaN is the largest, and 0 is above -0 */
    TK_POOL_MEAN_SQRT = 4,     /* the sum / sqrt(the count) */
    TK_POOL_WEIGHTED_MEAN = 5, /* position p, from 0, has the weight p + 1 */
} tk_pooling;

typedef struct tk_pool_args {
    size_t size;        /* sizeof(tk_pool_args) */
    const tk_tensor *x; /* f32, f16, bf16: [tokens, N], one sequence after another */

    /* Optional; int32, int64: [sequences], by default all 1. Rows past the last are not read. */
    const tk_tensor *lengths;

    const tk_tensor *out; /* f32, f16, bf16: [sequences, N] */

    int32_t mode;      /* a tk_pooling */
    int32_t normalize; /* each vector is then divided by max(its length, 1e-12) */
    tk_scalar skip; /* positions to leave out at the start of each sequence, such as a prompt's */
} tk_pool_args;

/* The tensors' places in tk_bind's buffers. */
enum { TK_POOL_X, TK_POOL_LENGTHS, TK_POOL_OUT };

TK_API tk_status tk_pool_plan(tk_plan *plan, const tk_pool_args *args, const tk_options *options,
                              tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_pool(const tk_pool_args *args, const tk_options *options, tk_error *error);

#endif
