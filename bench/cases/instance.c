#include "bench/cases/instance.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"
#include "bench/base/parse.h"
#include "bench/cases/fill.h"
#include "bench/cases/workload.h"
#include "bench/io/npy.h"
#include "dispatch/target.h"

/* The dtype of "DTYPE:SHAPE[:FILL]", or TK_NO_DTYPE if the source is a file's path. */
static tk_dtype made_up_dtype(const char *source)
{
    const char *colon = strchr(source, ':');
    return colon ? tk_dtype_named(text_of("%.*s", (int)(colon - source), source).chars)
                 : TK_NO_DTYPE;
}

/* Returns the fill. */
static const char *parse_made_up(tk_tensor *t, const char *source, const char *name)
{
    t->dtype = made_up_dtype(source);
    const char *end = parse_shape(strchr(source, ':') + 1, t, name);
    return *end ? end + 1 : end;
}

/* Returns whether the request's plain --dtype fits the file. */
static bool read_file(tk_tensor *t, const request *r, int i, bool with_data)
{
    const tk_tensor_info *info = tk_operator_tensor(r->op, i);
    const char *colon = strchr(r->sources[i], ':');
    if (colon && isdigit((unsigned char)colon[1]) && access(r->sources[i], F_OK) != 0)
        parse_dtype(text_of("%.*s", (int)(colon - r->sources[i]), r->sources[i]).chars, info->name);
    npy_header file;
    npy_read(&file, r->sources[i], with_data);
    *t = file.layout;

    const tk_dtype named = r->dtypes[i] ? r->dtypes[i] : r->dtype;
    const bool raw = t->dtype == TK_NO_DTYPE || file.integers;
    const bool fits =
        named && (named == t->dtype || (raw && tk_dtype_about(named)->bytes == file.item_bytes));
    if (r->dtypes[i] && !fits)
        die("%s does not hold %s, nor void or integer elements of that size", r->sources[i],
            tk_dtype_about(named)->name);
    if (fits && (r->dtypes[i] || info->dtypes >> named & 1)) {
        t->dtype = named;
        return !r->dtypes[i];
    }
    if (t->dtype == TK_NO_DTYPE)
        die("%s holds %" PRId64 "-byte elements that NumPy has no name for; say what they are, as "
            "in --dtype %s=%s",
            r->sources[i], file.item_bytes, info->name, file.item_bytes == 2 ? "bf16" : "e4m3fn");
    return false;
}

void swap_last_dimensions(tk_tensor *t)
{
    int64_t stride = 1;
    for (int d = t->rank - 1; d >= 0 && !t->strided; stride *= t->shape[d--])
        t->strides[d] = stride;
    t->strided = true;
    const tk_tensor before = *t;
    for (int d = t->rank - 2; d < t->rank; d++) {
        t->shape[d] = before.shape[2 * t->rank - 3 - d];
        t->strides[d] = before.strides[2 * t->rank - 3 - d];
    }
}

/* Made-up data keeps the shape that it was asked for; a file's shape is that of its memory. */
static void transpose_input(tk_tensor *t, bool made_up, const char *name)
{
    if (t->rank < 2 || t->strided || tensor_bytes(t) < 0)
        die_of_usage("--transposed names %s, but that needs an array in C order, of rank 2 or more",
                     name);
    if (made_up) {
        swap_last_dimensions(t);
        t->strided = false;
    }
    swap_last_dimensions(t);
}

static void lay_out_inputs(instance *in, const request *r, bool with_data)
{
    bool dtype_used = r->has_shape || !r->dtype;
    for (int i = 0; i < in->tensor_count; i++) {
        const tk_tensor_info *info = tk_operator_tensor(r->op, i);
        if (made_up_dtype(r->sources[i])) {
            parse_made_up(&in->tensors[i], r->sources[i], info->name);
            if (r->dtypes[i])
                in->tensors[i].dtype = r->dtypes[i];
        } else if (*r->sources[i]) {
            dtype_used |= read_file(&in->tensors[i], r, i, with_data);
        } else if (info->role != TK_OUTPUT && !info->optional) {
            die_of_usage("%s needs --%s FILE.npy, or --shape to make up the data", r->op->name,
                         info->name);
        }
        if (r->transposed[i])
            transpose_input(&in->tensors[i], made_up_dtype(r->sources[i]), info->name);
    }
    if (!dtype_used)
        die("--dtype %s fits no input: it names void or integer elements of the same size in a "
            "file, and converts nothing",
            tk_dtype_about(r->dtype)->name);
}

/* Points the argument struct at the tensors, wherever the instance now is. */
static void link_args(instance *in)
{
    for (int i = 0; i < in->tensor_count; i++)
        *(const tk_tensor **)(in->args + tk_operator_tensor(in->op, i)->offset) =
            in->tensors[i].dtype ? &in->tensors[i] : NULL;
}

static void lay_out_outputs(instance *in, const request *r)
{
    tk_error error;
    tk_tensor outputs[TK_MAX_TENSORS];
    uint32_t required;
    link_args(in);
    must(tk_infer_outputs_as(r->op, in->args, r->dtypes, outputs, &required, &error), &error);
    for (int i = 0; i < in->tensor_count; i++) {
        const tk_tensor_info *info = tk_operator_tensor(r->op, i);
        if (info->role != TK_OUTPUT || !(required >> i & 1 || r->wanted[i]))
            continue;
        if (!outputs[i].dtype)
            die("%s: this call has no output %s (%s)", r->op->name, info->name, info->summary);
        in->tensors[i] = outputs[i];
        if (r->in_place && in->replaced < 0) {
            in->replaced = i;
            in->tensors[i] = in->tensors[0];
        }
    }
}

static void make_data(instance *in, const request *r)
{
    for (int i = 0; i < in->tensor_count; i++) {
        tk_tensor *t = &in->tensors[i];
        if (i == in->replaced)
            t->data = in->tensors[0].data;
        if (!t->dtype || t->data)
            continue;
        t->data = allocate(tensor_bytes(t));
        if (*r->sources[i])
            fill_tensor(t, parse_made_up(&(tk_tensor){0}, r->sources[i], ""), (uint64_t)i);
    }
}

void instance_make(instance *in, const request *given, bool with_data)
{
    static request r; /* too large for the stack's comfort */
    r = *given;
    if (r.has_shape)
        expand_shape(&r);

    *in = (instance){.op = r.op, .replaced = -1, .target = r.target};
    memcpy(in->args, r.args, sizeof in->args);
    while (tk_operator_tensor(r.op, in->tensor_count))
        in->tensor_count++;
    lay_out_inputs(in, &r, with_data);
    lay_out_outputs(in, &r);

    tk_plan planned;
    tk_error error;
    must(instance_plan(in, &planned, &r.options, &error), &error);
    if (with_data)
        make_data(in, &r);
}

void instance_free(instance *in)
{
    for (int i = 0; i < in->tensor_count; i++)
        if (i != in->replaced)
            free(in->tensors[i].data);
}

int64_t instance_bytes(const instance *in)
{
    int64_t bytes = 0;
    for (int i = 0; i < in->tensor_count; i++)
        if (in->tensors[i].dtype && i != in->replaced)
            bytes += tensor_bytes(&in->tensors[i]);
    return bytes;
}

tk_status instance_plan(instance *in, tk_plan *planned, const tk_options *options, tk_error *error)
{
    link_args(in);
    return tk_plan_on_target(planned, in->target, NULL, in->op, in->args, options, error);
}

const char *instance_run(const instance *in, const tk_plan *planned, void *workspace)
{
    void *buffers[TK_MAX_TENSORS];
    for (int i = 0; i < in->tensor_count; i++)
        buffers[i] = in->tensors[i].data;
    tk_call bound;
    tk_error error;
    must(tk_bind(&bound, planned, buffers, workspace, tk_plan_workspace(planned), &error), &error);
    tk_run(&bound, NULL);
    return tk_call_split(&bound);
}

timed_call instance_to_time(instance *in, const tk_options *options, bool cold)
{
    link_args(in);
    timed_call timed = {in->op, in->args, *options, .cold = cold, .allocate = allocate};
    for (int i = 0; i < in->tensor_count; i++)
        timed.buffers[i] = in->tensors[i].data;
    return timed;
}

double modelled_bandwidth(const tk_plan *planned)
{
    return 1e9 * ((const plan *)planned)->budget.bandwidth;
}

text key_text(const tk_operator *op, const tk_plan *planned)
{
    const uint64_t key = tk_plan_key(planned),
                   below_operator = (UINT64_C(1) << TK_KEY_OPERATOR_SHIFT) - 1;
    const uint64_t own = (key & below_operator) >> (TK_KEY_SPLIT_SHIFT + 4);
    return tk_operator_key_field(op, 0)->shift == 0 ? text_of("%u", (uint16_t)key)
                                                    : text_of("%#" PRIx64, own);
}

const tk_tensor *case_shape(instance *in)
{
    const suite *s = suite_of(in->op);
    const tk_tensor *tensor = &in->tensors[tensor_named(in->op, s->main_tensor)];
    link_args(in);
    in->shape = s->shape_of ? s->shape_of(tensor, in->args) : *tensor;
    return &in->shape;
}
