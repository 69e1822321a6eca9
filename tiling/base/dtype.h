/* Facts about dtypes. The table is in a header so that a constant dtype gives a constant size. */
#ifndef TILING_BASE_DTYPE_H
#define TILING_BASE_DTYPE_H

#include "tilekey/core.h"

static const tk_dtype_info dtype_table[] = {
    [TK_F32] = {"f32", "float32", 4, 1, 4},
    [TK_F16] = {"f16", "float16", 2, 1, 2},
    [TK_BF16] = {"bf16", "bfloat16", 2, 1, 2},
    [TK_F64] = {"f64", "float64", 8, 1, 8},
    [TK_INT8] = {"int8", "int8", 1, 1, 1},
    [TK_UINT8] = {"uint8", "uint8", 1, 1, 1},
    [TK_INT16] = {"int16", "int16", 2, 1, 2},
    [TK_INT32] = {"int32", "int32", 4, 1, 4},
    [TK_INT64] = {"int64", "int64", 8, 1, 8},
    [TK_BOOL] = {"bool", "bool", 1, 1, 1},
    [TK_INT4] = {"int4", "int4", 1, 2, 1},
    [TK_E4M3FN] = {"e4m3fn", "float8_e4m3fn", 1, 1, 1},
    [TK_E5M2] = {"e5m2", "float8_e5m2", 1, 1, 1},
    [TK_HIFLOAT8] = {"hifloat8", "hifloat8", 1, 1, 1},
    [TK_UINT16] = {"uint16", "uint16", 2, 1, 2},
    [TK_UINT32] = {"uint32", "uint32", 4, 1, 4},
    [TK_UINT64] = {"uint64", "uint64", 8, 1, 8},
    [TK_COMPLEX64] = {"complex64", "complex64", 8, 1, 4},
    [TK_COMPLEX128] = {"complex128", "complex128", 16, 1, 8},
    [TK_Q8_0] = {"q8_0", "q8_0", 34, 32, 2},
    [TK_Q8_K] = {"q8_K", "q8_k", 292, 256, 4},
    [TK_COMPLEX32] = {"complex32", "complex32", 4, 1, 2},
    [TK_Q4_0] = {"q4_0", "q4_0", 18, 32, 2},
};

enum { DTYPE_END = sizeof dtype_table / sizeof *dtype_table };

/* Sets of dtypes, as descriptors hold them. */
#define DTYPE(name) (UINT64_C(1) << TK_##name)
#define FLOAT_DTYPES (DTYPE(F32) | DTYPE(F16) | DTYPE(BF16))
#define GGML_DTYPES (DTYPE(Q8_0) | DTYPE(Q8_K))
#define PACKED_DTYPES (DTYPE(INT4) | DTYPE(Q4_0) | GGML_DTYPES)
#define UNPACKED_DTYPES (((UINT64_C(1) << DTYPE_END) - 2) & ~PACKED_DTYPES)
#define INDEX_DTYPES (DTYPE(INT32) | DTYPE(INT64))

static inline int64_t dtype_bytes(tk_dtype dtype)
{
    return dtype_table[dtype].bytes;
}

/* Of this many elements, which make whole packs. */
static inline int64_t bytes_of(tk_dtype dtype, int64_t elements)
{
    const tk_dtype_info *type = &dtype_table[dtype];
    return (type->elements > 1 ? elements / type->elements : elements) * type->bytes;
}

static inline const char *dtype_name(tk_dtype dtype)
{
    return dtype_table[dtype].name;
}

#endif
