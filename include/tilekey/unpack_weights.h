/* The values that packed weights stand for, times a scale: all the rows, or some, as an embedding
 * table is read. */
#ifndef TILEKEY_UNPACK_WEIGHTS_H
#define TILEKEY_UNPACK_WEIGHTS_H

#include "weights.h"

typedef struct tk_unpack_weights_args {
    size_t size;           /* sizeof(tk_unpack_weights_args) */
    const tk_tensor *w;    /* uint8: [bytes] or [E, bytes] */
    const tk_tensor *rows; /* optional; int32, int64, of any shape. Expert e's row i is e * N + i */
    const tk_tensor *out;  /* f32, f16, bf16: [N, K] or [E, N, K]; or the shape of rows, and K */

    tk_packing packing;
    tk_scalar scale; /* 1 if unset */
} tk_unpack_weights_args;

/* The tensors' places in tk_bind's buffers. */
enum { TK_UNPACK_WEIGHTS_W, TK_UNPACK_WEIGHTS_ROWS, TK_UNPACK_WEIGHTS_OUT };

TK_API tk_status tk_unpack_weights_plan(tk_plan *plan, const tk_unpack_weights_args *args,
                                        const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_unpack_weights(const tk_unpack_weights_args *args, const tk_options *options,
                                   tk_error *error);

#endif
