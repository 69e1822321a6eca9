#include "tiling/planner/arguments.h"

#include <string.h>

/* A size above this is an uninitialised field, not a struct from a later release. */
enum { MAX_STRUCT_BYTES = 4096 };

tk_status tk_read_other_size(void *ours, size_t our_size, const void *theirs, const char *name,
                             tk_error *error)
{
    if (!theirs)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is NULL, but it is required", name);
    size_t size;
    memcpy(&size, theirs, sizeof size);
    if (size < sizeof size || size > MAX_STRUCT_BYTES || size % sizeof size != 0)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s.size is %zu, but it must be sizeof(%s), %zu",
                    name, size, name, our_size);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i] != 0)
            return FAIL(error, TK_ERROR_UNSUPPORTED,
                        "%s sets a field at byte %zu, but this release's struct ends at %zu", name,
                        i, our_size);
    if (size < our_size)
        memset(ours, 0, our_size);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return TK_OK;
}

static tk_status check_choice(const tk_attribute_info *info, int32_t value, tk_error *error)
{
    for (const tk_choice *choice = info->choices; choice->name; choice++)
        if (choice->value == value)
            return TK_OK;
    phrase allowed = {""};
    for (const tk_choice *choice = info->choices; choice->name; choice++)
        tk_phrase_add(&allowed, choice->name);
    return FAIL(error, TK_ERROR_ARGUMENT, "%s is %d, but it must be one of: %s", info->name, value,
                allowed.text);
}

/* Zero is always the default, and a flag may be anything. */
static inline tk_status check_attribute(const tk_attribute_info *info, const void *value,
                                        tk_error *error)
{
    const tk_scalar *number = value;
    if (info->kind == TK_NUMBER && (uint64_t)number->kind > TK_REAL)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s has kind %" PRId64 ", but it must be unset, tk_integer() or tk_real()",
                    info->name, number->kind);
    return info->kind == TK_CHOICE && *(const int32_t *)value != 0
               ? check_choice(info, *(const int32_t *)value, error)
               : TK_OK;
}

/* An output that finds no room counts as having no gaps, which is safe. */
static void note_gaps(footprint *f, extent *e, const view *v)
{
    if (e->dense || f->level_count + v->rank > COUNT_OF(f->levels))
        return;
    e->first_level = (uint8_t)f->level_count;
    e->depth = (uint8_t)tk_levels_of(f->levels + f->level_count, v);
    f->level_count += e->depth;
}

/* Makes the view, and notes the tensor in the sets and the traffic. */
static inline __attribute__((always_inline)) tk_status take_tensor(arguments *a, footprint *f,
                                                                   int i, const tk_tensor *tensor,
                                                                   const tk_tensor_info *info,
                                                                   tk_error *error)
{
    view *v = &a->tensors[i];
    if (!tensor) {
        v->dtype = TK_NO_DTYPE; /* in parts, or compilers call on a slow string instruction */
        v->rank = 0;
        v->elements = v->bytes = 0;
        memset(v->stride, 0, sizeof v->stride);
        return TK_OK;
    }
    if (!view_plain_tensor(v, &f->extents[i], tensor, info->dtypes)) {
        TRY(tk_view_any_tensor(v, &f->extents[i], tensor, info, error));
        if (info->role != TK_INPUT)
            note_gaps(f, &f->extents[i], v);
    }
    if (v->bytes == 0)
        return TK_OK;
    f->used |= 1U << i;
    if (info->role == TK_INPUT) {
        f->bytes_read += v->bytes;
    } else {
        f->written |= 1U << i;
        f->bytes_written += v->bytes;
    }
    return TK_OK;
}

tk_status tk_check_inputs(arguments *a, footprint *f, const operator_def *op, const void *args,
                          const tk_dtype *dtypes, tk_error *error)
{
    TRY(tk_read_sized(a->args, op->about.args_bytes, args, "args", error));
    int left = op->attribute_count;
    for (const tk_attribute_info *info = op->attributes; left-- > 0; info++)
        TRY(check_attribute(info, a->args + info->offset, error));

    f->used = f->written = f->in_place = 0;
    f->bytes_read = f->bytes_written = 0;
    f->level_count = 0;
    a->output_set = 0;
    for (int i = 0, count = op->tensor_count; i < count; i++) {
        const tk_tensor_info *info = &op->tensors[i];
        const tk_tensor *tensor = tensor_in(a->args, info);
        if (info->role == TK_OUTPUT) {
            a->output_set |= 1U << i;
            a->tensors[i].dtype = dtypes ? dtypes[i] : tensor ? tensor->dtype : TK_NO_DTYPE;
            continue;
        }
        if (!tensor && !info->optional)
            return FAIL(error, TK_ERROR_ARGUMENT, "%s is missing, but it is required", info->name);
        TRY(take_tensor(a, f, i, tensor, info, error));
    }
    return op->infer(a->tensors, a->args, a->outputs, error);
}

static inline __attribute__((always_inline)) tk_status
check_demand(const view *v, const demand *d, const tk_tensor_info *info, tk_error *error)
{
    if (!present(v) && d->presence == DEMAND_REQUIRED)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is missing, but this call writes it (%s)",
                    info->name, info->summary);
    if (!present(v))
        return TK_OK;
    if (d->presence == DEMAND_ABSENT)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is given, but this call has no such output (%s)",
                    info->name, info->summary);
    if (d->only_dtype && v->dtype != d->dtype)
        return FAIL(error, TK_ERROR_DTYPE, "%s is %s, but it must be %s, as the input is",
                    info->name, dtype_name(v->dtype), dtype_name(d->dtype));
    const bool fits = d->may_be_longer ? v->rank == 1 && v->shape[0] >= d->shape[0]
                                       : has_shape(v, d->rank, d->shape);
    if (!fits)
        return FAIL(error, TK_ERROR_SHAPE, "%s has shape %s, but it must be %s%s", info->name,
                    SHAPE_OF(v), SHAPE_OF(d), d->may_be_longer ? " or longer" : "");
    return TK_OK;
}

tk_status tk_check_outputs(arguments *a, footprint *f, const operator_def *op, tk_error *error)
{
    EACH_TENSOR (i, a->output_set) {
        const tk_tensor_info *info = &op->tensors[i];
        TRY(take_tensor(a, f, i, tensor_in(a->args, info), info, error));
        TRY(check_demand(&a->tensors[i], &a->outputs[i], info, error));
    }
    return TK_OK;
}
