/* y = x times the transpose of w, plus bias, for packed weights w.
 *
 * The bytes of a row of y depend on that row of x, on w and on bias, and on nothing else: not on
 * the other rows, the target, the threads or the split. docs/equal-bytes.md has the order of each
 * sum.
 */
#ifndef TILEKEY_MATMUL_H
#define TILEKEY_MATMUL_H

#include "quantize.h"
#include "weights.h"

typedef struct tk_matmul_args {
    size_t size; /* sizeof(tk_matmul_args) */

    /* [..., K]. f32, f16 or bf16, which the call quantises if w is quantised; or, for such a w,
     * what tk_quantize writes: int8, uint8, q8_0 or q8_K. */
    const tk_tensor *x;
    const tk_tensor *w;    /* uint8: [bytes], or [E, bytes] with group_index */
    const tk_tensor *bias; /* optional; f32, f16, bf16: [N] or [E, N] */

    /* Optional, for int8 and uint8; f32: [...], [..., blocks], or one element. 1 if absent. */
    const tk_tensor *scale;

    /* Optional, for those with int8 weights and no blocks; int32: [...], or one element. If absent
     * it is 0 for int8 and 128 for uint8. */
    const tk_tensor *zero_point;

    /* For experts; int32, int64: [E]. Each takes the next run of rows of y, which may be empty.
     * Rows past the last run are zeros. */
    const tk_tensor *group_index;

    /* Optional; int32, int64: [M]. Row i of y comes from row rows[i] of x, counted through all of
     * its leading dimensions. */
    const tk_tensor *rows;

    const tk_tensor *y; /* out; f32, f16, bf16: [..., N], or [M, N] with rows */

    tk_packing packing;
    int32_t group_list_type; /* a tk_group_list_type */
} tk_matmul_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_MATMUL_X,
    TK_MATMUL_W,
    TK_MATMUL_BIAS,
    TK_MATMUL_SCALE,
    TK_MATMUL_ZERO_POINT,
    TK_MATMUL_GROUP_INDEX,
    TK_MATMUL_ROWS,
    TK_MATMUL_Y
};

TK_API tk_status tk_matmul_plan(tk_plan *plan, const tk_matmul_args *args,
                                const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_matmul(const tk_matmul_args *args, const tk_options *options, tk_error *error);

#endif
