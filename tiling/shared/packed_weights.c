#include "tiling/shared/packed_weights.h"

#define CHOICE(id, name, ...) {name, TK_LAYOUT_##id},
const tk_choice tk_layout_choices[] = {{"none", TK_NO_LAYOUT}, EACH_FORMAT(CHOICE){0}};

const tk_layout_info *tk_layout_about(int32_t layout)
{
    return layout > TK_NO_LAYOUT && layout < LAYOUT_END ? &formats[layout].about : NULL;
}

const tk_layout_info *tk_layout_of_ggml(int32_t ggml_type)
{
    for (int layout = TK_NO_LAYOUT + 1; ggml_type >= 0 && layout < LAYOUT_END; layout++)
        if (formats[layout].about.ggml_type == ggml_type)
            return &formats[layout].about;
    return NULL;
}

static tk_status read_length(int64_t *length, tk_scalar number, const char *name, int64_t most,
                             tk_error *error)
{
    if (number.kind != TK_INTEGER)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s is %s, but it must be a whole number, tk_integer(%s)", name,
                    number.kind == TK_UNSET ? "unset" : "not an integer", name);
    *length = number.as.integer;
    if (*length < 0 || *length > most)
        return FAIL(error, TK_ERROR_SIZE, "%s is %" PRId64 ", but it must be from 0 to %" PRId64,
                    name, *length, most);
    return TK_OK;
}

static tk_status read_groups(packed_shape *w, tk_scalar group_size, tk_error *error)
{
    const weight_format *info = &formats[w->layout];
    w->group_size = 0;
    if (group_size.kind != TK_UNSET)
        TRY(read_length(&w->group_size, group_size, "group_size", TK_MAX_DEPTH, error));
    if (!has_group_size(w->layout) && w->group_size != 0)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "group_size is %" PRId64 ", but the layout %s has no such size", w->group_size,
                    info->about.name);
    if (has_group_size(w->layout) && (w->group_size == 0 || w->group_size % K_BLOCK != 0))
        return FAIL(error, TK_ERROR_SHAPE,
                    "the group size is %" PRId64 ", but it must be a positive multiple of 32",
                    w->group_size);
    w->group_k_blocks = w->group_size ? w->group_size / K_BLOCK : info->group_k_blocks;
    if (w->group_k_blocks && w->k % (w->group_k_blocks * K_BLOCK) != 0)
        return FAIL(error, TK_ERROR_SHAPE,
                    "K is %" PRId64 ", but for %s it must be a multiple of %" PRId64, w->k,
                    info->about.name, w->group_k_blocks * K_BLOCK);
    return TK_OK;
}

tk_status tk_shape_of_packing(packed_shape *w, const tk_packing *packing, tk_error *error)
{
    if (!tk_layout_about(packing->layout))
        return FAIL(
            error, TK_ERROR_ARGUMENT,
            "layout is %d, but it must be the one that the weights were packed in, from 1 to %d",
            packing->layout, LAYOUT_END - 1);
    w->layout = (tk_layout)packing->layout;
    TRY(read_length(&w->n, packing->n, "n", MAX_TENSOR_BYTES, error));
    TRY(read_length(&w->k, packing->k, "k", TK_MAX_DEPTH, error));
    TRY(read_groups(w, packing->group_size, error));

    const weight_format *info = &formats[w->layout];
    w->panels = ceil_div(w->n, PANEL);
    w->k_blocks = ceil_div(w->k, K_BLOCK);
    w->header_bytes = PANEL * info->header_bytes;
    w->experts = 1;
    w->expert_stride = 0;
    int64_t slack = 0;
    if (w->group_k_blocks) {
        w->group_bytes = w->header_bytes + w->group_k_blocks * k_block_bytes_of(w->layout);
        w->panel_bytes = w->k_blocks / w->group_k_blocks * w->group_bytes;
    } else {
        /* Products read int8 in whole k_blocks, and multiply what lies past a panel's end by zeros.
         * So the last panel is followed by the rest of its k_block. */
        const int64_t stored = w->layout == TK_LAYOUT_INT8 ? round_up(w->k, QUAD) : w->k;
        w->group_k_blocks = w->k_blocks + 1;
        w->panel_bytes = w->group_bytes = w->header_bytes + PANEL * stored * info->bits / 8;
        slack =
            w->layout == TK_LAYOUT_INT8 && w->n > 0 ? PANEL * (w->k_blocks * K_BLOCK - stored) : 0;
    }
    if (__builtin_mul_overflow(w->panels, w->panel_bytes, &w->bytes) || w->bytes > MAX_TENSOR_BYTES)
        return FAIL(error, TK_ERROR_SIZE,
                    "[%" PRId64 ", %" PRId64 "] in %s is more than 2^56 bytes", w->n, w->k,
                    info->about.name);
    w->bytes += slack;
    return TK_OK;
}

tk_status tk_shape_of_weights(packed_shape *w, const tk_packing *packing, const view *bytes,
                              tk_error *error)
{
    TRY(tk_shape_of_packing(w, packing, error));
    if (bytes->rank < 1 || bytes->rank > 2 || last_length(bytes) != w->bytes)
        return FAIL(error, TK_ERROR_SHAPE,
                    "w has shape %s, but [%" PRId64 ", %" PRId64 "] in %s takes %" PRId64
                    " bytes: it must be [bytes], or [experts, bytes]",
                    SHAPE_OF(bytes), w->n, w->k, layout_name(w->layout), w->bytes);
    if (last_stride(bytes) != 1)
        return FAIL(error, TK_ERROR_SHAPE,
                    "w has stride %" PRId64
                    " in its last dimension, but packed bytes must be contiguous",
                    last_stride(bytes));
    if (bytes->rank == 2) {
        w->experts = bytes->shape[0];
        w->expert_stride = bytes->stride[0];
    }
    int64_t rows;
    if (__builtin_mul_overflow(w->experts, w->n, &rows) || rows > MAX_TENSOR_BYTES)
        return FAIL(error, TK_ERROR_SIZE,
                    "w has %" PRId64 " experts of %" PRId64 " rows, which is more than 2^56 rows",
                    w->experts, w->n);
    return TK_OK;
}

tk_status tk_packed_bytes(const tk_packing *packing, int64_t *bytes, tk_error *error)
{
    if (!packing || !bytes)
        return FAIL(error, TK_ERROR_ARGUMENT, "packing or bytes is NULL, but both are required");
    packed_shape w;
    TRY(tk_shape_of_packing(&w, packing, error));
    *bytes = w.bytes;
    return TK_OK;
}
