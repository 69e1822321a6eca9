/* Binding: every check on pointers and data, before the first write. */
#include "dispatch/bind.h"

#include "tiling/planner/arguments.h"

static const char *name_of(const call *c, int tensor)
{
    return c->plan->op->tensors[tensor].name;
}

static tk_status take_buffers(call *c, void *const *buffers, tk_error *error)
{
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        c->buffers[i] = (char *)c; /* never read, but offsets may be added to it */
    EACH_TENSOR (i, c->plan->footprint.used) {
        c->buffers[i] = buffers[i];
        const int alignment = c->plan->footprint.extents[i].alignment;
        if (!buffers[i])
            return FAIL(
                error, TK_ERROR_ARGUMENT,
                "%s has a NULL pointer, but it is not empty; tk_bind reads it from buffers[%d]",
                name_of(c, i), i);
        if ((uintptr_t)buffers[i] & (uintptr_t)(alignment - 1))
            return FAIL(error, TK_ERROR_ARGUMENT,
                        "%s is at %p, but its dtype needs a multiple of %d; pass a copy",
                        name_of(c, i), buffers[i], alignment);
        const addresses a = addresses_of(c, i);
        if (a.low > a.high)
            return FAIL(error, TK_ERROR_SIZE,
                        "%s is at %p, and from there its strides leave the address space",
                        name_of(c, i), buffers[i]);
    }
    return TK_OK;
}

static lattice lattice_of(const call *c, int output, uintptr_t origin)
{
    const footprint *f = &c->plan->footprint;
    const extent *e = &f->extents[output];
    return (lattice){(int64_t)(addresses_of(c, output).low - origin), e->high - e->low,
                     f->levels + e->first_level, e->depth};
}

/* An output may meet an input only by being that very tensor, where the operator works in place.
 * It may meet another output if the two are interleaved. */
static bool may_meet(const call *c, int output, int other)
{
    const footprint *f = &c->plan->footprint;
    const uintptr_t origin = (uintptr_t)c->buffers[output];
    if (f->written >> other & 1)
        return !tk_lattices_meet(lattice_of(c, output, origin), lattice_of(c, other, origin));
    return c->buffers[output] == c->buffers[other] && f->in_place >> other & 1 &&
           c->plan->op->tensors[output].role == TK_OUTPUT &&
           f->extents[output].high == f->extents[other].high;
}

static tk_status check_overlap(const call *c, tk_error *error)
{
    EACH_TENSOR (output, c->plan->footprint.written) {
        const addresses written = addresses_of(c, output);
        /* Two outputs are compared once. */
        EACH_TENSOR (other, c->plan->footprint.used &
                                ~(c->plan->footprint.written & ((2U << output) - 1))) {
            if (meet(written, addresses_of(c, other)) && !may_meet(c, output, other))
                return FAIL(error, TK_ERROR_OVERLAP,
                            "%s is written, but its address range meets that of %s; give it "
                            "memory of its own",
                            name_of(c, output), name_of(c, other));
        }
    }
    return TK_OK;
}

static inline tk_status bind_pointers(call *c, void *const *buffers, tk_error *error)
{
    c->in_order = false;
    c->bounds = NULL;
    c->counters = NULL;
    TRY(take_buffers(c, buffers, error));
    return check_overlap(c, error);
}

tk_status tk_bind_pointers(call *c, void *const *buffers, tk_error *error)
{
    return bind_pointers(c, buffers, error);
}

static tk_status bind(call *c, void *const *buffers, void *workspace, size_t bytes, tk_error *error)
{
    TRY(bind_pointers(c, buffers, error));
    const size_t needed = tk_plan_workspace((const tk_plan *)c->plan);
    c->workspace = (char *)c;
    if (needed > 0) {
        TRY(take_workspace(&c->workspace, workspace, bytes, needed, "plan", error));
        TRY(check_apart(c, workspace, needed, error));
    }
    const driver *d = c->plan->kernel->driver;
    return d->check ? d->check(c, error) : TK_OK;
}

__attribute__((flatten)) tk_status tk_bind(tk_call *out, const tk_plan *shell, void *const *buffers,
                                           void *workspace, size_t workspace_bytes, tk_error *error)
{
    if (!out)
        return FAIL(error, TK_ERROR_ARGUMENT, "call is NULL, but it is required");
    call *c = (call *)out;
    const plan *p = (const plan *)shell;
    c->plan = NULL; /* marks a call that failed, so that running it does nothing */
    if (!p || !p->kernel)
        return FAIL(error, TK_ERROR_ARGUMENT, "plan is not one that planning has filled in");
    if (!buffers)
        return FAIL(error, TK_ERROR_ARGUMENT, "buffers is NULL, but it is required");
    c->plan = p;
    const tk_status status = bind(c, buffers, workspace, workspace_bytes, error);
    if (status != TK_OK) {
        c->plan = NULL;
        tk_blame(error, p->op->about.name);
    }
    return status;
}

void tk_collect_buffers(void **buffers, const operator_def *op, const void *args)
{
    const size_t given = *(const size_t *)args;
    for (int i = 0; i < op->tensor_count; i++) {
        const tk_tensor_info *info = &op->tensors[i];
        const tk_tensor *tensor =
            info->offset + sizeof(void *) <= given ? tensor_in(args, info) : NULL;
        buffers[i] = tensor ? tensor->data : NULL;
    }
}

tk_status tk_bind_args(tk_call *out, const tk_plan *shell, const void *args, void *workspace,
                       size_t workspace_bytes, tk_error *error)
{
    const plan *p = (const plan *)shell;
    void *buffers[TK_MAX_TENSORS] = {NULL};
    if (args && p && p->kernel)
        tk_collect_buffers(buffers, p->op, args);
    return tk_bind(out, shell, buffers, workspace, workspace_bytes, error);
}

static tk_status check_bounds(const plan *p, const int64_t *bounds, int32_t count, tk_error *error)
{
    const split *s = &p->op->splits[p->split];
    if (s->runs_in == EQUAL_BLOCKS)
        return FAIL(error, TK_ERROR_UNSUPPORTED, "split %s takes only its own shares",
                    s->info.name);
    if (count != p->blocks + 1)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "there are %d bounds, but the plan's %d blocks need %d; it has %" PRId64 " %s",
                    count, p->blocks, p->blocks + 1, p->units, s->units);
    if (bounds[0] != 0 || bounds[p->blocks] != p->units)
        return FAIL(error, TK_ERROR_INDEX,
                    "the bounds go from %" PRId64 " to %" PRId64
                    ", but they must go from 0 to the %" PRId64 " %s of split %s",
                    bounds[0], bounds[p->blocks], p->units, s->units, s->info.name);
    for (int i = 1; i < count; i++)
        if (bounds[i] <= bounds[i - 1] && p->units > 0)
            return FAIL(error, TK_ERROR_INDEX,
                        "bounds[%d] is %" PRId64 ", but it must be more than the %" PRId64
                        " before it",
                        i, bounds[i], bounds[i - 1]);
    return TK_OK;
}

tk_status tk_set_shares(tk_call *shell, const int64_t *bounds, int32_t count, tk_error *error)
{
    call *c = (call *)shell;
    if (!c || !c->plan)
        return FAIL(error, TK_ERROR_ARGUMENT, "call is not one that tk_bind has filled in");
    if (!bounds)
        return FAIL(error, TK_ERROR_ARGUMENT, "bounds is NULL, but it is required");
    const tk_status status = check_bounds(c->plan, bounds, count, error);
    if (status != TK_OK)
        tk_blame(error, c->plan->op->about.name);
    else if (c->plan->blocks > 1)
        c->bounds = bounds;
    return status;
}
