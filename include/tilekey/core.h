/* Statuses, dtypes and tensors: what every call is made of. */
#ifndef TILEKEY_CORE_H
#define TILEKEY_CORE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define TK_VISIBLE __attribute__((visibility("default")))
#else
#define TK_VISIBLE
#endif

#ifdef __cplusplus
#define TK_API extern "C" TK_VISIBLE
#else
#define TK_API extern TK_VISIBLE
#endif

#define TK_MAX_RANK 8
#define TK_MAX_TENSORS 12 /* no operator takes more */

/* The library's version, as "major.minor.patch". */
TK_API const char *tk_version(void);

typedef enum tk_status {
    TK_OK = 0,
    TK_ERROR_ARGUMENT = 1,    /* missing, misaligned, or not a value that is allowed */
    TK_ERROR_DTYPE = 2,       /* a dtype that this argument does not take */
    TK_ERROR_SHAPE = 3,       /* a rank or a length that does not fit the other arguments */
    TK_ERROR_SIZE = 4,        /* a size that overflows */
    TK_ERROR_INDEX = 5,       /* an index out of range */
    TK_ERROR_OVERLAP = 6,     /* an output that may overlap itself or another buffer */
    TK_ERROR_WORKSPACE = 7,   /* less workspace than the plan states */
    TK_ERROR_UNSUPPORTED = 8, /* a target that the CPU lacks, or a split that does not apply */
    TK_ERROR_MEMORY = 9,      /* a one-call form could not allocate its workspace */
} tk_status;

/* A function that can fail takes one of these last, or NULL. It fills it only on failure, with a
 * sentence that names the argument, what it was and what is allowed. A failed call has written
 * nothing to any output. */
typedef struct tk_error {
    tk_status status;
    char message[508];
} tk_error;

/* A few words for a status, for callers that passed no tk_error. */
TK_API const char *tk_status_text(tk_status status);

typedef enum tk_dtype {
    TK_NO_DTYPE = 0,
    TK_F32 = 1,
    TK_F16 = 2,
    TK_BF16 = 3,
    TK_F64 = 4,
    TK_INT8 = 5,
    TK_UINT8 = 6,
    TK_INT16 = 7,
    TK_INT32 = 8,
    TK_INT64 = 9,
    TK_BOOL = 10, /* one byte; anything but 0 is true, and true is written as 1 */
    TK_INT4 = 11, /* two to a byte, the even element in the low half */
    TK_E4M3FN = 12,
    TK_E5M2 = 13,
    TK_HIFLOAT8 = 14,
    TK_UINT16 = 15,
    TK_UINT32 = 16,
    TK_UINT64 = 17,
    TK_COMPLEX64 = 18,
    TK_COMPLEX128 = 19,
    TK_Q8_0 = 20,      /* ggml's: an f16 scale and 32 int8 */
    TK_Q8_K = 21,      /* ggml's: an f32 scale, 256 int8, and the int16 sum of each 16 */
    TK_COMPLEX32 = 22, /* two f16 */
    TK_Q4_0 = 23,      /* ggml's: an f16 scale and 16 bytes, each with codes i and i + 16, plus 8 */
} tk_dtype;

/* A dtype is stored in packs: one element for most, and more for int4 and ggml's blocks. */
typedef struct tk_dtype_info {
    const char *name;      /* as messages and the command spell it: "bf16" */
    const char *long_name; /* as NumPy and PyTorch spell it: "bfloat16" */
    int32_t bytes;         /* of a pack */
    int32_t elements;      /* in a pack */
    int32_t alignment;
} tk_dtype_info;

/* NULL if there is no such dtype. Dtypes are numbered from 1 without gaps. */
TK_API const tk_dtype_info *tk_dtype_about(tk_dtype dtype);

/* The dtype with this short or long name, or TK_NO_DTYPE. */
TK_API tk_dtype tk_dtype_named(const char *name);

/* A view of memory that the caller owns. `shape` counts elements. Unless `strided` is set the
 * tensor is contiguous and row-major, and `strides` is not read. Strides count packs, and may be
 * negative, or zero in an input. A packed dtype needs a contiguous last dimension of whole packs.
 *
 *     tk_tensor x = {.data = p, .dtype = TK_BF16, .rank = 2, .shape = {32, 4096}};
 */
typedef struct tk_tensor {
    void *data; /* element [0, ..., 0]; planning does not look at it */
    tk_dtype dtype;
    int16_t rank;
    int16_t strided;
    int64_t shape[TK_MAX_RANK];
    int64_t strides[TK_MAX_RANK];
} tk_tensor;

/* A tensor from arrays of lengths and strides; NULL strides are those of a contiguous one. */
static inline tk_tensor tk_tensor_of(void *data, tk_dtype dtype, int rank, const int64_t *shape,
                                     const int64_t *strides)
{
    tk_tensor tensor = {data, dtype, (int16_t)rank, (int16_t)(strides != NULL), {0}, {0}};
    for (int d = 0; d < rank && d < TK_MAX_RANK; d++) {
        tensor.shape[d] = shape[d];
        tensor.strides[d] = strides ? strides[d] : 0;
    }
    return tensor;
}

static inline tk_tensor tk_vector(void *data, tk_dtype dtype, int64_t length)
{
    return tk_tensor_of(data, dtype, 1, &length, NULL);
}

static inline tk_tensor tk_matrix(void *data, tk_dtype dtype, int64_t rows, int64_t columns)
{
    const int64_t shape[] = {rows, columns};
    return tk_tensor_of(data, dtype, 2, shape, NULL);
}

/* A number that may be left unset, and that keeps 64-bit integers exact. */
typedef enum tk_scalar_kind { TK_UNSET = 0, TK_INTEGER = 1, TK_REAL = 2 } tk_scalar_kind;

typedef struct tk_scalar {
    int64_t kind; /* a tk_scalar_kind */
    union {
        int64_t integer;
        double real;
    } as;
} tk_scalar;

static inline tk_scalar tk_integer(int64_t value)
{
    const tk_scalar scalar = {TK_INTEGER, {value}};
    return scalar;
}

static inline tk_scalar tk_real(double value)
{
    tk_scalar scalar = {TK_REAL, {0}};
    scalar.as.real = value;
    return scalar;
}

#endif
