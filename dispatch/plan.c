/* Planning: options and the machine make a budget, the tiling pass a key, and the key a kernel. */
#include "dispatch/plan.h"

#include "dispatch/machine/machine.h"
#include "dispatch/tuning/tuning.h"
#include "kernels/simd/float_state.h"
#include "tilekey/machine.h"
#include "tiling/planner/arguments.h"

static tk_status check_option(const char *name, int64_t value, int64_t most, tk_error *error)
{
    if (value >= 0 && value <= most)
        return TK_OK;
    return FAIL(error, TK_ERROR_ARGUMENT,
                "%s is %" PRId64 ", but it must be from 1 to %" PRId64 ", or 0 for the default",
                name, value, most);
}

tk_status tk_read_options(tk_options *o, const tk_options *given, tk_error *error)
{
    if (!given) {
        *o = (tk_options){0};
        return TK_OK;
    }
    TRY(tk_read_sized(o, sizeof *o, given, "options", error));
    TRY(check_option("threads", o->threads, TK_MAX_THREADS, error));
    TRY(check_option("blocks", o->blocks, MAX_BLOCKS, error));
    TRY(check_option("tile_bytes", o->tile_bytes, MAX_CACHE_BYTES, error));
    TRY(check_option("l1_bytes", o->l1_bytes, MAX_CACHE_BYTES, error));
    TRY(check_option("l2_bytes", o->l2_bytes, MAX_CACHE_BYTES, error));
    TRY(check_option("l3_bytes", o->l3_bytes, MAX_CACHE_BYTES, error));
    TRY(check_option("schedule", o->schedule, TK_SCHEDULE_FIXED, error));
    TRY(check_option("bandwidth", o->bandwidth, INT64_C(1) << 50, error));
    return check_option("streaming", o->streaming, TK_STREAM_ALWAYS, error);
}

const costs *tk_costs_of(const tuning *file)
{
    return file && file->calibrated ? &file->costs : &tk_machine()->costs;
}

static tk_status make_budget(budget *b, const tk_options *o, const target *t, const costs *c,
                             const tuning *file, tk_error *error)
{
    const machine *m = tk_machine();
    if (!c)
        c = tk_costs_of(file);
    if (o->threads == 0)
        TRY(pass_on(&m->threads_error, error));
    *b = (budget){
        .threads = o->threads ? o->threads : tk_default_threads(),
        .blocks = o->blocks,
        .isa = t->name,
        .lineage = t->lineage,
        .costs = c,
        .tuning = o->blocks || o->tile_bytes ? NULL : file,
        .vector_bytes = t->vector_bytes,
        .streaming = (tk_streaming)o->streaming,
        .schedule = (tk_schedule)o->schedule,
        .l1_bytes = o->l1_bytes ? o->l1_bytes : m->cache_bytes[0],
        .l2_bytes = o->l2_bytes ? o->l2_bytes : m->cache_bytes[1],
        .l3_bytes = o->l3_bytes ? o->l3_bytes : m->cache_bytes[2],
        .bandwidth = o->bandwidth ? (double)o->bandwidth * 1e-9 : c->bandwidth.socket,
    };
    /* The other half of L1 is for the data that streams past the tile. */
    b->tile_bytes = o->tile_bytes ? o->tile_bytes : max64(1, b->l1_bytes / 2);
    return TK_OK;
}

static tk_status make_plan(plan *p, const target *t, const costs *c, const tuning *file,
                           const operator_def *op, const void *args, const tk_options *options,
                           bool any_worker, tk_error *error)
{
    tk_options o;
    TRY(tk_read_options(&o, options, error));
    const machine *m = tk_machine();
    if (!t && o.isa) {
        TRY(tk_find_target(&t, m->features, o.isa, "isa", error));
    } else if (!t) {
        TRY(pass_on(&m->isa_error, error));
        t = m->target;
    }
    budget b;
    TRY(make_budget(&b, &o, t, c, file, error));

    TRY(tk_describe_call(p, op, args, &b, error));
    const kernel *k = tk_find_kernel(tk_kernel_table(t, op), p->key);
    if (!k)
        return FAIL(error, TK_ERROR_UNSUPPORTED, "key %#" PRIx64 " has no kernel on %s", p->key,
                    t->name);
    p->geometry = k->geometry;
    TRY(tk_split_call(p, o.split, any_worker, error));
    p->kernel = k;
    return TK_OK;
}

static tk_status plan_guarded(plan *p, const target *t, const costs *c, const tuning *file,
                              const tk_operator *op, const void *args, const tk_options *options,
                              bool any_worker, tk_error *error)
{
    if (!p)
        return FAIL(error, TK_ERROR_ARGUMENT, "plan is NULL, but it is required");
    p->kernel = NULL; /* marks a plan that failed, so that tk_bind can refuse it */
    if (!op)
        return FAIL(error, TK_ERROR_ARGUMENT, "op is NULL, but it is required");
    const float_state saved = float_state_enter();
    const tk_status status =
        make_plan(p, t, c, file, (const operator_def *)op, args, options, any_worker, error);
    float_state_leave(saved);
    if (status != TK_OK)
        tk_blame(error, op->name);
    return status;
}

tk_status tk_plan_on_target(tk_plan *out, const target *t, const costs *c, const tk_operator *op,
                            const void *args, const tk_options *options, tk_error *error)
{
    return plan_guarded((plan *)out, t, c, tk_current_tuning(), op, args, options, false, error);
}

tk_status tk_plan_for_team(plan *p, const costs *c, const tuning *file, const tk_operator *op,
                           const void *args, const tk_options *options, tk_error *error)
{
    return plan_guarded(p, NULL, c, file, op, args, options, true, error);
}

tk_status tk_plan_operator(tk_plan *out, const tk_operator *op, const void *args,
                           const tk_options *options, tk_error *error)
{
    return tk_plan_on_target(out, NULL, NULL, op, args, options, error);
}

verdict tk_weigh_guarded(const plan *p, int index)
{
    const float_state saved = float_state_enter();
    const verdict v = tk_weigh_split(p, index);
    float_state_leave(saved);
    return v;
}

/* With room to move its start to a cache line. */
size_t tk_plan_workspace(const tk_plan *shell)
{
    const int64_t bytes = ((const plan *)shell)->workspace_bytes;
    return bytes > 0 ? (size_t)bytes + CACHE_LINE - 1 : 0;
}

int32_t tk_plan_phases(const tk_plan *shell)
{
    return ((const plan *)shell)->phases;
}

int32_t tk_plan_blocks(const tk_plan *shell)
{
    return ((const plan *)shell)->blocks;
}

int32_t tk_plan_workers(const tk_plan *shell)
{
    return ((const plan *)shell)->workers;
}
