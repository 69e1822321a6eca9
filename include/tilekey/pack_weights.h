/* Packs weights for tk_matmul, from one of three forms:
 *
 *     floats         weight [N, K], kept or quantised as `format` says
 *     ggml's bytes   weight uint8 [N, the bytes of a row], of the type that `source` says
 *     codes          weight int8 [N, K] with scales [N]; or, with bits 4, uint8 codes from 0 to 15
 *                    with scales and zero points [N, K / g], for g a multiple of 32
 *
 * Experts add a first dimension to each tensor. Bytes and codes lose nothing. */
#ifndef TILEKEY_PACK_WEIGHTS_H
#define TILEKEY_PACK_WEIGHTS_H

#include "weights.h"

typedef struct tk_pack_weights_args {
    size_t size;                  /* sizeof(tk_pack_weights_args) */
    const tk_tensor *weight;      /* f32, f16, bf16, int8, uint8 */
    const tk_tensor *scales;      /* for codes only; f32, f16, bf16 */
    const tk_tensor *zero_points; /* optional, for 4-bit codes; uint8. 8 if absent */

    const tk_tensor *packed; /* out, uint8: [bytes] or [E, bytes] */

    /* Optional out, int64 [4]: the layout, N, K and the group size, as tk_packing_of gives them. */
    const tk_tensor *packing;

    int32_t format; /* a tk_layout that is `from_floats`; by default weight's dtype */
    int32_t source; /* a tk_layout that is `from_ggml` */
    int32_t bits;   /* of a code: 8, the default, or 4 */
} tk_pack_weights_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_PACK_WEIGHTS_WEIGHT,
    TK_PACK_WEIGHTS_SCALES,
    TK_PACK_WEIGHTS_ZERO_POINTS,
    TK_PACK_WEIGHTS_PACKED,
    TK_PACK_WEIGHTS_PACKING
};

/* What these arguments pack into. It looks at no output and no data. */
TK_API tk_status tk_packing_of(const tk_pack_weights_args *args, tk_packing *packing,
                               tk_error *error);

TK_API tk_status tk_pack_weights_plan(tk_plan *plan, const tk_pack_weights_args *args,
                                      const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_pack_weights(const tk_pack_weights_args *args, const tk_options *options,
                                 tk_error *error);

#endif
