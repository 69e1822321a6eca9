/* The plans of a program. A model's layers have the same shapes, and share them. */
#include <stdlib.h>
#include <string.h>

#include "dispatch/plan.h"
#include "dispatch/program/program.h"
#include "tilekey/machine.h"
#include "tiling/planner/arguments.h"

/* All that a plan depends on, with no pointer of the caller's, to be compared as bytes. */
typedef struct signature {
    const operator_def *op;
    tk_options options;
    char isa[32], split[32]; /* with a mark before them, since "" is not NULL */
    int32_t default_threads;
    uint32_t present;
    unsigned char attributes[TK_MAX_ARGS_BYTES];
    tk_tensor tensors[TK_MAX_TENSORS];
} signature;

static void sign_tensor(tk_tensor *to, const tk_tensor *t)
{
    to->dtype = t->dtype;
    to->rank = t->rank;
    to->strided = (int16_t)(t->strided != 0);
    for (int d = 0; d < min64(t->rank, TK_MAX_RANK); d++) {
        to->shape[d] = t->shape[d];
        to->strides[d] = t->strided ? t->strides[d] : 0;
    }
}

static void sign_name(char *to, size_t size, const char **name)
{
    if (*name) {
        to[0] = '=';
        memcpy(to + 1, *name, strnlen(*name, size - 1));
    }
    *name = NULL;
}

static tk_status sign(signature *s, const operator_def *op, const void *given,
                      const tk_options *options, tk_error *error)
{
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    memset(s, 0, sizeof *s);
    s->op = op;
    TRY(tk_read_sized(args, op->about.args_bytes, given, "args", error));
    TRY(tk_read_options(&s->options, options, error));
    sign_name(s->isa, sizeof s->isa, &s->options.isa);
    sign_name(s->split, sizeof s->split, &s->options.split);
    s->default_threads = s->options.threads ? 0 : tk_default_threads();
    for (int i = 0; i < op->attribute_count; i++) {
        const tk_attribute_info *a = &op->attributes[i];
        memcpy(s->attributes + a->offset, args + a->offset,
               a->kind == TK_NUMBER ? sizeof(tk_scalar) : sizeof(int32_t));
    }
    for (int i = 0; i < op->tensor_count; i++) {
        const tk_tensor *tensor = tensor_in(args, &op->tensors[i]);
        if (tensor) {
            s->present |= 1U << i;
            sign_tensor(&s->tensors[i], tensor);
        }
    }
    return TK_OK;
}

void tk_restate_call(stated_call *c, const step *from)
{
    const signature *s = from->planned->signature;
    c->op = &s->op->about;
    c->options = s->options;
    c->options.size = sizeof c->options;
    c->options.isa = s->isa[0] ? s->isa + 1 : NULL;
    c->options.split = s->split[0] ? s->split + 1 : NULL;
    memcpy(c->args, s->attributes, sizeof c->args);
    *(size_t *)c->args = c->op->args_bytes;
    EACH_TENSOR (i, s->present) {
        c->tensors[i] = s->tensors[i];
        c->tensors[i].data =
            from->call.plan->footprint.used >> i & 1 ? from->call.buffers[i] : NULL;
        *(const tk_tensor **)(c->args + s->op->tensors[i].offset) = &c->tensors[i];
    }
}

/* By the rule in kernel.h. */
static uint32_t checked_inputs(const plan *p, const signature *s)
{
    const uint64_t index_dtypes = UINT64_C(1) << TK_INT32 | UINT64_C(1) << TK_INT64;
    const uint32_t inputs = p->footprint.used & ~p->footprint.written;
    uint32_t indices = 0;
    bool takes_any = false;
    for (int i = 0; i < p->op->tensor_count; i++) {
        takes_any |= p->op->tensors[i].role == TK_INPUT && p->op->tensors[i].dtypes & index_dtypes;
        indices |= (uint32_t)(index_dtypes >> s->tensors[i].dtype & 1) << i;
    }
    return !p->kernel->driver->check ? 0 : takes_any ? inputs & indices : inputs;
}

/* A group list or a length can leave rows of an output as they were. */
static uint32_t partial_outputs(const plan *p, uint32_t checked)
{
    uint32_t partial = 0;
    EACH_TENSOR (i, p->footprint.written)
        partial |= (uint32_t)(checked || p->op->tensors[i].role == TK_UPDATED) << i;
    return partial;
}

/* Whether a worker can hold copies of the outputs, and gains nothing by writing only a part. */
static bool has_small_outputs(const plan *p)
{
    enum { MOST_BYTES = 256 << 10 };
    int64_t bytes = 0;
    EACH_TENSOR (i, p->footprint.written) {
        const extent *e = &p->footprint.extents[i];
        if (!e->dense || p->op->tensors[i].trimmed_by)
            return false;
        bytes += e->high - e->low;
    }
    return bytes <= MOST_BYTES && bytes == p->footprint.bytes_written && p->budget.threads > 1;
}

/* Sharing a step out costs a barrier, and a trip between caches for its inputs and its outputs. */
static double cost_of_sharing(const plan *p)
{
    enum { BARRIERS = 8 };
    return BARRIERS * p->budget.costs->barrier;
}

/* A single row is repeated however long it takes, since its splits need two phases. */
static bool is_worth_repeating(const plan *p, const signature *s)
{
    enum { MOST_WORKSPACE = 1 << 20 };
    return has_small_outputs(p) && !s->options.blocks &&
           p->workspace_bytes / p->workers <= MOST_WORKSPACE &&
           (p->nanoseconds <= cost_of_sharing(p) || (p->kernel->driver->run_rows && p->rows == 1));
}

static tk_status make_plan(planned *made, const tk_program *g, const tk_operator *op,
                           const void *args, const tk_options *options, tk_error *error)
{
    plan *p = &made->plan;
    TRY(tk_plan_for_team(p, &g->costs, g->tuning, op, args, options, error));
    made->threads = p->budget.threads;
    made->checked = checked_inputs(p, made->signature);
    made->partial = partial_outputs(p, made->checked);
    made->repeats = is_worth_repeating(p, made->signature);
    if (made->repeats && p->workers > 1) {
        tk_options alone;
        TRY(tk_read_options(&alone, options, error));
        alone.size = sizeof alone;
        alone.threads = 1;
        TRY(tk_plan_for_team(p, &g->costs, g->tuning, op, args, &alone, error));
    }
    return TK_OK;
}

tk_status tk_find_plan(tk_program *g, const planned **found, const tk_operator *op,
                       const void *args, const tk_options *options, tk_error *error)
{
    enum { REMEMBERED = 64 };
    signature s;
    const tk_status status = sign(&s, (const operator_def *)op, args, options, error);
    if (status != TK_OK) {
        tk_blame(error, op->name);
        return status;
    }
    *found = g->latest;
    for (int i = 0; *found && i < REMEMBERED; i++, *found = (*found)->earlier)
        if (memcmp((*found)->signature, &s, sizeof s) ==
            0) // NOLINT(bugprone-suspicious-memory-comparison)
            return TK_OK;

    planned *made = malloc(sizeof *made + sizeof s);
    if (!made)
        return FAIL(error, TK_ERROR_MEMORY, "%s: could not allocate a plan", op->name);
    made->earlier = g->latest;
    made->signature = memcpy(made + 1, &s, sizeof s);
    const tk_status planning = make_plan(made, g, op, args, options, error);
    if (planning == TK_OK)
        *found = g->latest = made;
    else
        free(made);
    return planning;
}
