#include "tests/reference/reference.h"

static float factor(const tk_dequantize_args *args, const tk_tensor *values, int64_t number)
{
    const int rank = args->q->rank;
    int64_t index[TK_MAX_RANK] = {0};
    index_of_element(index, args->q, number);
    if (args->per_row)
        return get_broadcast(values, rank - 1, index);
    if (!args->block_size)
        return (float)get_number(values, number % element_count(values));
    index[rank - 1] /= args->block_size;
    return get_broadcast(values, rank, index);
}

/* From a block of ggml's: its scale, and then its codes. */
static float block_value(const tk_tensor *q, int64_t number)
{
    const tk_dtype_info *type = tk_dtype_about(q->dtype);
    int64_t index[TK_MAX_RANK], pack = 0, stride = 1;
    index_of_element(index, q, number);
    for (int d = q->rank - 1; d >= 0; d--) {
        const int64_t together = d == q->rank - 1 ? type->elements : 1;
        pack += index[d] / together * (q->strided ? q->strides[d] : stride);
        stride *= q->shape[d] / together;
    }
    int8_t *block = (int8_t *)q->data + pack * type->bytes;
    const tk_tensor scale = {block, q->dtype == TK_Q8_0 ? TK_F16 : TK_F32};
    return (float)block[tk_dtype_about(scale.dtype)->bytes + number % type->elements] *
           (float)get_number(&scale, 0);
}

void reference_dequantize(const void *arguments)
{
    const tk_dequantize_args *args = arguments;
    for (int64_t i = 0; i < element_count(args->q); i++) {
        if (!args->scales) {
            set_number(args->out, i, block_value(args->q, i));
            continue;
        }
        float v = (float)get_number(args->q, i);
        if (args->zero_points)
            v -= factor(args, args->zero_points, i);
        else if (args->q->dtype == TK_UINT8)
            v -= 128;
        set_number(args->out, i, v * factor(args, args->scales, i));
    }
}
