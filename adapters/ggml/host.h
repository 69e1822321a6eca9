/* ggml's tensors in tilekey's terms. The two private headers come from the host's source. */
#ifndef ADAPTERS_GGML_HOST_H
#define ADAPTERS_GGML_HOST_H

#include <ggml-backend-impl.h>
#include <ggml-impl.h>
#include <stdio.h>
#include <tilekey/tilekey.h>

typedef struct ggml_tensor node;

/* Straight to standard error, since llama-bench silences ggml's log. */
#define SAY(...) fprintf(stderr, "tilekey: " __VA_ARGS__)

#define LIST(...) ((const int64_t[]){__VA_ARGS__})

static inline bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

/* The tensor whose memory it is: a view's source, or else itself. */
static inline const node *owner_of(const node *t)
{
    return t->view_src ? t->view_src : t;
}

static inline bool is_float(enum ggml_type type)
{
    return type == GGML_TYPE_F32 || type == GGML_TYPE_F16 || type == GGML_TYPE_BF16;
}

/* The two libraries have the same names for the types that they share. */
static inline tk_dtype dtype_of(const node *t)
{
    return t->type == GGML_TYPE_I32   ? TK_INT32
           : t->type == GGML_TYPE_I64 ? TK_INT64
                                      : tk_dtype_named(ggml_type_name(t->type));
}

/* In elements, or in blocks of a quantised type. */
static inline int64_t stride_of(const node *t, int dimension)
{
    return (int64_t)(t->nb[dimension] / ggml_type_size(t->type));
}

/* The first dimensions of a tensor, which ggml lists from the innermost. */
static inline tk_tensor view_of(const node *t, int rank)
{
    tk_tensor view = {t->data, dtype_of(t), (int16_t)rank, .strided = 1};
    for (int d = 0; d < rank; d++) {
        view.shape[rank - 1 - d] = t->ne[d];
        view.strides[rank - 1 - d] = stride_of(t, d);
    }
    return view;
}

static inline tk_tensor rows_of(const node *t)
{
    return ggml_is_contiguous(t) ? tk_matrix(t->data, dtype_of(t), ggml_nrows(t), t->ne[0])
                                 : view_of(t, GGML_MAX_DIMS);
}

/* Contiguous rows, one for each of another tensor's. */
static inline tk_tensor rows_like(tk_tensor other, void *data, tk_dtype dtype, int64_t length)
{
    other.shape[other.rank - 1] = length;
    return tk_tensor_of(data, dtype, other.rank, other.shape, NULL);
}

static inline bool is_f32_vector(const node *t, int64_t length)
{
    return t->type == GGML_TYPE_F32 && t->ne[0] == length && ggml_nrows(t) == 1;
}

/* Whether a node has no more than these inputs and parameters, and only strides that tilekey can
 * state. A later ggml may add either, and change the node's meaning by it. */
static inline bool is_known(const node *n, int inputs, int parameters)
{
    for (int i = 0; i < GGML_MAX_SRC; i++)
        for (int d = 0; n->src[i] && d < GGML_MAX_DIMS; d++)
            if (i >= inputs || n->src[i]->nb[d] % ggml_type_size(n->src[i]->type) != 0)
                return false;
    for (size_t i = (size_t)parameters; i < sizeof n->op_params / sizeof *n->op_params; i++)
        if (n->op_params[i] != 0)
            return false;
    return true;
}

static inline bool is_known_precision(int32_t precision)
{
    return precision == GGML_PREC_UNDEFINED || precision == GGML_PREC_F32 ||
           precision == GGML_PREC_BF16 || precision == GGML_PREC_F16 || precision == GGML_PREC_Q8 ||
           precision == GGML_PREC_Q4;
}

#endif
