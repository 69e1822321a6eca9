#include "tests/harness/example.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/cmocka.h"
#include "tests/reference/numbers.h"
#include "tiling/base/error.h"

void example_free(example *e)
{
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        guarded_free(&e->memory[i]);
}

void *example_start(example *e, const char *op, layout how)
{
    example_free(e);
    *e = (example){.op = tk_operator_named(op), .layout = how};
    assert_non_null(e->op);
    memcpy(e->args, &e->op->args_bytes, sizeof(size_t));
    return e->args;
}

static int index_of(const example *e, const char *name)
{
    for (int i = 0; tk_operator_tensor(e->op, i); i++)
        if (strcmp(name, tk_operator_tensor(e->op, i)->name) == 0)
            return i;
    FAIL_TEST("%s has no tensor %s", e->op->name, name);
}

static const tk_tensor *argument(const example *e, int i)
{
    return *(const tk_tensor *const *)(e->args + tk_operator_tensor(e->op, i)->offset);
}

tk_tensor *example_add(example *e, const char *name, tk_dtype dtype, int rank, const int64_t *shape)
{
    const int i = index_of(e, name);
    const tk_tensor_info *info = tk_operator_tensor(e->op, i);
    tk_tensor fresh = {.dtype = dtype, .rank = (int16_t)rank};
    for (int d = 0; d < rank; d++)
        fresh.shape[d] = shape[d];
    guarded_free(&e->memory[i]);
    /* Indices have to be set one by one, so they must not share memory. */
    const bool may_repeat = info->role == TK_INPUT && dtype != TK_INT32 && dtype != TK_INT64;
    e->memory[i] = place_tensor(&fresh, e->layout, may_repeat);
    e->tensors[i] = fresh;
    *(const tk_tensor **)(e->args + info->offset) = &e->tensors[i];
    return &e->tensors[i];
}

tk_tensor *example_add_output(example *e, const char *name, tk_dtype dtype)
{
    tk_tensor outputs[TK_MAX_TENSORS];
    uint32_t required;
    tk_error error;
    if (tk_infer_outputs(e->op, e->args, outputs, &required, &error) != TK_OK)
        FAIL_TEST("%s", error.message);
    const tk_tensor *t = &outputs[index_of(e, name)];
    return example_add(e, name, dtype ? dtype : t->dtype, t->rank, t->shape);
}

static void *attribute(example *e, const char *name)
{
    for (int i = 0; tk_operator_attribute(e->op, i); i++)
        if (strcmp(name, tk_operator_attribute(e->op, i)->name) == 0)
            return e->args + tk_operator_attribute(e->op, i)->offset;
    FAIL_TEST("%s has no attribute %s", e->op->name, name);
}

void example_set(example *e, const char *name, int32_t value)
{
    *(int32_t *)attribute(e, name) = value;
}

void example_set_number(example *e, const char *name, tk_scalar value)
{
    *(tk_scalar *)attribute(e, name) = value;
}

tk_tensor *set_values(tk_tensor *t, int count, const double *values)
{
    for (int64_t i = 0; i < element_count(t); i++)
        set_number(t, i, values[i % count]);
    return t;
}

void assert_values(const tk_tensor *t, int count, const double *values)
{
    assert_true(count <= element_count(t));
    for (int i = 0; i < count; i++) {
        const double got = get_number(t, i);
        if (isnan(values[i]) ? !isnan(got)
                             : got != values[i] || !signbit(got) != !signbit(values[i]))
            FAIL_TEST("element %d is %.9g, not %.9g", i, got, values[i]);
    }
}

void assert_bits(const tk_tensor *t, int count, const int64_t *bits)
{
    assert_true(count <= element_count(t));
    for (int i = 0; i < count; i++)
        if (get_bits(t, i) != (uint64_t)bits[i])
            FAIL_TEST("element %d is %#" PRIx64 ", not %#" PRIx64, i, get_bits(t, i), bits[i]);
}

void example_buffers(const example *e, void **buffers)
{
    for (int i = 0; tk_operator_tensor(e->op, i); i++)
        buffers[i] = argument(e, i) ? argument(e, i)->data : NULL;
}

void print_example(const example *e)
{
    for (int i = 0; tk_operator_tensor(e->op, i); i++) {
        const tk_tensor *t = argument(e, i);
        if (t)
            print_error("  %s: %s %s, strides %s\n", tk_operator_tensor(e->op, i)->name,
                        tk_dtype_about(t->dtype)->name, tk_shape_phrase(t->rank, t->shape).text,
                        tk_shape_phrase(t->strided ? t->rank : 0, t->strides).text);
    }
}

static size_t writable_bytes(const example *e, int i)
{
    const tk_tensor_info *info = tk_operator_tensor(e->op, i);
    return info && info->role != TK_INPUT ? e->memory[i].page_bytes : 0;
}

void take_snapshot(snapshot *s, const example *e)
{
    s->size = 0;
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        s->size += writable_bytes(e, i);
    if (!s->bytes)
        s->bytes = malloc(s->size + 1);
    if (!s->bytes)
        FAIL_TEST("out of memory");
    char *at = s->bytes;
    for (int i = 0; i < TK_MAX_TENSORS; at += writable_bytes(e, i++))
        if (writable_bytes(e, i))
            memcpy(at, e->memory[i].pages, writable_bytes(e, i));
}

void restore_snapshot(const example *e, const snapshot *s)
{
    const char *at = s->bytes;
    for (int i = 0; i < TK_MAX_TENSORS; at += writable_bytes(e, i++))
        if (writable_bytes(e, i))
            memcpy(e->memory[i].pages, at, writable_bytes(e, i));
}

void assert_refused(const example *e, const tk_options *options, tk_status status,
                    const char *words)
{
    snapshot before = {0}, after = {0};
    tk_error error = {TK_OK, ""};
    take_snapshot(&before, e);
    const tk_status got = tk_apply(e->op, e->args, options, &error);
    if (got != status || error.status != status || !strstr(error.message, words) ||
        strncmp(error.message, e->op->name, strlen(e->op->name)) != 0)
        FAIL_TEST("wanted status %d and \"%s\", but got %d and \"%s\"", status, words, got,
                  error.message);
    assert_int_equal(tk_apply(e->op, e->args, options, NULL), status);
    take_snapshot(&after, e);
    assert_memory_equal(before.bytes, after.bytes, before.size);
    free(before.bytes);
    free(after.bytes);
}
