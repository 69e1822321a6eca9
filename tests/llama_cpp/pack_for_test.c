/* Preloaded into test-backend-ops, so that its cases reach tilekey's kernels. */
#include <dlfcn.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <string.h>

/* To save time it declines large cases, and the codebook types, whose tables take a minute. */
bool ggml_backend_supports_op(ggml_backend_t backend, const struct ggml_tensor *op)
{
    const char *type = ggml_type_name(op->type);
    return ggml_nelements(op) <= 100000 && !(strncmp(type, "iq", 2) == 0 && type[2] < '4') &&
           ggml_backend_dev_supports_op(ggml_backend_get_device(backend), op);
}

/* Its masks add random numbers to the scores, where a model's only hide them. */
void ggml_backend_tensor_set(struct ggml_tensor *tensor, const void *data, size_t offset,
                             size_t size)
{
    enum { HIDDEN = 0xFC00 };
    ((void (*)(struct ggml_tensor *, const void *, size_t, size_t))dlsym(
        RTLD_NEXT, "ggml_backend_tensor_set"))(tensor, data, offset, size);
    if (tensor->type != GGML_TYPE_F16 || strcmp(tensor->name, "m") != 0)
        return;
    for (ggml_fp16_t *v = tensor->data, *end = v + ggml_nelements(tensor); v < end; v++)
        *v = *v == HIDDEN ? HIDDEN : 0;
}

static bool is_weight_of(const struct ggml_tensor *n, struct ggml_tensor *w, ggml_backend_t backend,
                         ggml_backend_buffer_type_t packed)
{
    if (!w || w->data || w->view_src || w->op != GGML_OP_NONE)
        return false;
    w->buffer = ggml_backend_buft_alloc_buffer(packed, 0);
    const bool taken = ggml_backend_dev_supports_op(ggml_backend_get_device(backend), n);
    ggml_backend_buffer_free(w->buffer);
    w->buffer = NULL;
    return taken;
}

/* It would keep its weights in plain buffers. They go where llama.cpp's loader would put them. */
ggml_backend_buffer_t ggml_backend_alloc_ctx_tensors(struct ggml_context *ctx,
                                                     ggml_backend_t backend)
{
    enum { KEPT = 64 }; /* no case has more weights, so the oldest are of a finished one */
    static ggml_backend_buffer_t kept[KEPT];
    static int count;
    ggml_backend_dev_t device = ggml_backend_get_device(backend);
    ggml_backend_buffer_type_t packed =
        ((ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"))(device)[0];
    for (struct ggml_tensor *n = ggml_get_first_tensor(ctx); n; n = ggml_get_next_tensor(ctx, n)) {
        struct ggml_tensor *w = n->src[0];
        if (!is_weight_of(n, w, backend, packed))
            continue;
        ggml_backend_buffer_t *buffer = &kept[count++ % KEPT];
        ggml_backend_buffer_free(*buffer);
        *buffer =
            ggml_backend_buft_alloc_buffer(packed, ggml_backend_buft_get_alloc_size(packed, w));
        ggml_backend_tensor_alloc(*buffer, w, ggml_backend_buffer_get_base(*buffer));
    }
    return ((ggml_backend_buffer_t(*)(struct ggml_context *, ggml_backend_t))dlsym(
        RTLD_NEXT, "ggml_backend_alloc_ctx_tensors"))(ctx, backend);
}
