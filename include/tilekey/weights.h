/* Packed weights: a matrix [N, K] in the order in which tk_matmul reads it.
 *
 * They are a uint8 tensor that the caller owns, [bytes], or [E, bytes] for E experts, with a
 * tk_packing that says what the bytes mean. They hold no pointer, and are the same on every CPU, so
 * they can be saved and mapped back. Any alignment works, and 64 bytes is fastest.
 * docs/weights.md has the layouts. */
#ifndef TILEKEY_WEIGHTS_H
#define TILEKEY_WEIGHTS_H

#include "plan.h"

/* A layout's number is its version: once released, its bytes never change. */
typedef enum tk_layout {
    TK_NO_LAYOUT = 0,
    TK_LAYOUT_INT8 = 1, /* a scale for each output */
    TK_LAYOUT_F32 = 2,
    TK_LAYOUT_F16 = 3,
    TK_LAYOUT_BF16 = 4,

    /* The values of ggml's block types. */
    TK_LAYOUT_Q4_0 = 5,
    TK_LAYOUT_Q4_1 = 6,
    TK_LAYOUT_Q5_0 = 7,
    TK_LAYOUT_Q5_1 = 8,
    TK_LAYOUT_Q8_0 = 9,
    TK_LAYOUT_MXFP4 = 10,
    TK_LAYOUT_Q4_K = 11,
    TK_LAYOUT_Q5_K = 12,
    TK_LAYOUT_Q6_K = 13,

    /* 4-bit groups, by the dtype of their scales: with the zero point 8, or with their own. */
    TK_LAYOUT_INT4_F32 = 14,
    TK_LAYOUT_INT4_F16 = 15,
    TK_LAYOUT_INT4_BF16 = 16,
    TK_LAYOUT_UINT4_F32 = 17,
    TK_LAYOUT_UINT4_F16 = 18,
    TK_LAYOUT_UINT4_BF16 = 19,

    /* More of ggml's. */
    TK_LAYOUT_IQ4_NL = 20,
    TK_LAYOUT_IQ4_XS = 21,
    TK_LAYOUT_Q3_K = 22,
    TK_LAYOUT_Q2_K = 23,
} tk_layout;

/* What a host needs to know of a layout. */
typedef struct tk_layout_info {
    const char *name;       /* ggml's, where that has the type */
    int32_t layout;         /* a tk_layout */
    int32_t block_length;   /* K is a multiple of this */
    int32_t ggml_type;      /* the number of the type with the same values, or -1 */
    int32_t ggml_bytes;     /* of `block_length` values in that type, or 0 */
    int32_t from_floats;    /* tk_pack_weights takes it as `format` */
    int32_t from_ggml;      /* ... or as `source` */
    int32_t has_group_size; /* it is of 4-bit groups */

    /* What tk_matmul turns an x of floats into: TK_F32, TK_Q8_K, or TK_INT8 with a scale for so
     * many values, where 0 means a row. Given those codes, it writes the same bytes. */
    int32_t x_dtype, x_block_size;
} tk_layout_info;

/* Layouts are numbered from 1, with no gaps. Each of these gives NULL if there is none. */
TK_API const tk_layout_info *tk_layout_about(int32_t layout);
TK_API const tk_layout_info *tk_layout_of_ggml(int32_t ggml_type);

#define TK_MAX_DEPTH 16777216 /* the largest K */

/* tk_packing_of gives one for weights that are about to be packed. */
typedef struct tk_packing {
    int32_t layout; /* a tk_layout */
    int32_t unused;
    tk_scalar n, k;       /* each a tk_integer() */
    tk_scalar group_size; /* of 4-bit groups; otherwise unset or 0 */
} tk_packing;

/* The bytes of one packed matrix. */
TK_API tk_status tk_packed_bytes(const tk_packing *packing, int64_t *bytes, tk_error *error);

#endif
