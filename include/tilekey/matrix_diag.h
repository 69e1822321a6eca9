/* Matrices with x on their diagonals and zero bytes elsewhere. Bits are kept exactly, NaN payloads
 * and -0 included. y is written whole, and need not be cleared first. */
#ifndef TILEKEY_MATRIX_DIAG_H
#define TILEKEY_MATRIX_DIAG_H

#include "plan.h"

typedef struct tk_matrix_diag_args {
    size_t size;        /* sizeof(tk_matrix_diag_args) */
    const tk_tensor *x; /* any dtype but int4: [..., N], of rank 1 to 7 */
    const tk_tensor *y; /* out, the same dtype: [..., N, N] */
} tk_matrix_diag_args;

/* The tensors' places in tk_bind's buffers. */
enum { TK_MATRIX_DIAG_X, TK_MATRIX_DIAG_Y };

TK_API tk_status tk_matrix_diag_plan(tk_plan *plan, const tk_matrix_diag_args *args,
                                     const tk_options *options, tk_error *error);

/* Plans, binds and runs. */
TK_API tk_status tk_matrix_diag(const tk_matrix_diag_args *args, const tk_options *options,
                                tk_error *error);

#endif
