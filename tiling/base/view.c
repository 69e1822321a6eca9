#include "tiling/base/view.h"

#include <stdlib.h>

static tk_status refuse_dtype(const tk_tensor *tensor, const tk_tensor_info *info, tk_error *error)
{
    phrase allowed = {""};
    for (int d = 1; d < DTYPE_END; d++)
        if (info->dtypes >> d & 1)
            tk_phrase_add(&allowed, dtype_name((tk_dtype)d));
    const tk_dtype_info *given = tk_dtype_about(tensor->dtype);
    return FAIL(error, TK_ERROR_DTYPE, "%s is %s, but its dtype must be one of: %s", info->name,
                given ? given->name : "of no known dtype", allowed.text);
}

/* Multiplies, unless the product's magnitude would pass MAX_TENSOR_BYTES. */
static bool scale_within_limit(int64_t *value, int64_t factor)
{
    return !__builtin_mul_overflow(*value, factor, value) && *value <= MAX_TENSOR_BYTES &&
           *value >= -MAX_TENSOR_BYTES;
}

/* The cautious rule for outputs: each stride must clear all that the smaller strides reach. Returns
 * the first dimension that does not, or -1. */
static int crowded_dimension(const view *v, const int64_t *packs)
{
    for (int d = 0; d < v->rank; d++) {
        int64_t reach = dtype_bytes(v->dtype);
        for (int other = 0; other < v->rank; other++)
            if (other != d && llabs(v->stride[other]) <= llabs(v->stride[d]))
                reach += (packs[other] - 1) * llabs(v->stride[other]);
        if (packs[d] > 1 && llabs(v->stride[d]) < reach)
            return d;
    }
    return -1;
}

/* Replaces the byte strides and extent of a contiguous tensor by those of the caller's strides. */
static tk_status apply_strides(view *v, extent *e, const int64_t *packs, const tk_tensor *tensor,
                               const tk_tensor_info *info, tk_error *error)
{
    const int64_t pack_bytes = dtype_bytes(v->dtype), bytes = e->high;
    bool contiguous = true;
    e->high = pack_bytes;
    for (int d = 0; d < v->rank; d++) {
        if (packs[d] == 1)
            continue; /* a stride that is never taken may be anything */
        int64_t stride = tensor->strides[d], reach = packs[d] - 1;
        if (!scale_within_limit(&stride, pack_bytes) || !scale_within_limit(&reach, stride))
            return FAIL(error, TK_ERROR_SIZE,
                        "%s has stride %" PRId64 " in dimension %d, which reaches past 2^56 bytes",
                        info->name, tensor->strides[d], d);
        contiguous &= stride == v->stride[d];
        v->stride[d] = stride;
        *(reach < 0 ? &e->low : &e->high) += reach;
    }
    if (contiguous)
        return TK_OK;

    e->dense = e->high - e->low == bytes;
    if (dtype_table[v->dtype].elements > 1 && last_stride(v) != pack_bytes)
        return FAIL(error, TK_ERROR_SHAPE,
                    "%s has stride %" PRId64 " in its last dimension, but %s needs stride 1",
                    info->name, tensor->strides[v->rank - 1], dtype_name(v->dtype));
    const int crowded = info->role == TK_INPUT ? -1 : crowded_dimension(v, packs);
    if (crowded >= 0)
        return FAIL(error, TK_ERROR_OVERLAP,
                    "%s may overlap itself: with shape %s and strides %s, the stride of dimension "
                    "%d does not clear the smaller ones",
                    info->name, SHAPE_OF(v), tk_shape_phrase(v->rank, tensor->strides).text,
                    crowded);
    return TK_OK;
}

/* Works out the strides of a contiguous tensor, and returns its bytes, or -1 if that is too many.
 * An empty dimension counts as 1, so that no product of the others can overflow. */
static int64_t lay_out(view *v, int64_t *packs, const tk_dtype_info *type)
{
    int64_t bytes = type->bytes;
    v->elements = 1;
    for (int d = v->rank - 1; d >= 0; d--) {
        packs[d] = d == v->rank - 1 ? v->shape[d] / type->elements : v->shape[d];
        v->stride[d] = bytes;
        if (!scale_within_limit(&bytes, packs[d] ? packs[d] : 1))
            return -1;
        v->elements *= v->shape[d];
    }
    return bytes;
}

tk_status tk_view_any_tensor(view *v, extent *e, const tk_tensor *tensor,
                             const tk_tensor_info *info, tk_error *error)
{
    if ((unsigned)tensor->dtype >= DTYPE_END || !(info->dtypes >> tensor->dtype & 1))
        return refuse_dtype(tensor, info, error);
    if (tensor->rank < 0 || tensor->rank > TK_MAX_RANK)
        return FAIL(error, TK_ERROR_SHAPE, "%s has rank %d, but a rank is from 0 to %d", info->name,
                    tensor->rank, TK_MAX_RANK);

    const tk_dtype_info *type = &dtype_table[tensor->dtype];
    v->dtype = tensor->dtype;
    v->rank = tensor->rank;
    v->shape = tensor->shape;
    if (type->elements > 1 && (v->rank == 0 || last_length(v) % type->elements != 0))
        return FAIL(error, TK_ERROR_SHAPE,
                    "%s has shape %s, but %s needs a last dimension that is a multiple of %d",
                    info->name, SHAPE_OF(v), type->name, type->elements);
    for (int d = 0; d < v->rank; d++)
        if (v->shape[d] < 0)
            return FAIL(error, TK_ERROR_SHAPE, "%s has shape %s, but no length may be negative",
                        info->name, SHAPE_OF(v));

    int64_t packs[TK_MAX_RANK];
    const int64_t bytes = lay_out(v, packs, type);
    if (bytes < 0)
        return FAIL(error, TK_ERROR_SIZE, "%s has shape %s, which is more than 2^56 bytes",
                    info->name, SHAPE_OF(v));
    v->bytes = v->elements ? bytes : 0;
    *e = (extent){.high = v->bytes, .alignment = type->alignment, .dense = true};
    return tensor->strided && v->elements ? apply_strides(v, e, packs, tensor, info, error) : TK_OK;
}
