/* Running one call, or a list of them that is bound as it goes. */
#include "dispatch/tasks.h"
#include "dispatch/threads.h"
#include "kernels/simd/float_state.h"

static void run_guarded(const call *c, int phase, range blocks, int worker)
{
    const float_state saved = float_state_enter();
    run_blocks(c, phase, blocks, worker);
    float_state_leave(saved);
}

void tk_run_block(const tk_call *shell, int32_t phase, int32_t block, int32_t worker)
{
    const call *c = (const call *)shell;
    const plan *p = c->plan;
    if (p && phase >= 0 && phase < p->phases && block >= 0 && block < p->blocks && worker >= 0 &&
        worker < p->workers)
        run_guarded(c, phase, (range){block, block + 1}, worker);
}

static tk_status check_rows(const call *c, range rows, int worker, tk_error *error)
{
    const plan *p = c->plan;
    if (!p->kernel->driver->run_rows)
        return FAIL(error, TK_ERROR_UNSUPPORTED, "its rows cannot be run apart; use tk_run_block");
    if (rows.first < 0 || rows.first > rows.end || rows.end > p->rows)
        return FAIL(error, TK_ERROR_INDEX,
                    "the rows are %" PRId64 " up to %" PRId64
                    ", but they must run upward within 0 to %" PRId64,
                    rows.first, rows.end, p->rows);
    if (worker < 0 || worker >= p->workers)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "worker is %d, but the plan has workers 0 to %d; the options threads and "
                    "blocks ask for more",
                    worker, p->workers - 1);
    return TK_OK;
}

tk_status tk_run_rows(const tk_call *shell, int64_t first, int64_t end, int32_t worker,
                      tk_error *error)
{
    const call *c = (const call *)shell;
    if (!c || !c->plan)
        return FAIL(error, TK_ERROR_ARGUMENT, "call is not one that tk_bind has filled in");
    const tk_status status = check_rows(c, (range){first, end}, worker, error);
    if (status != TK_OK) {
        tk_blame(error, c->plan->op->about.name);
        return status;
    }
    const float_state saved = float_state_enter();
    c->plan->kernel->driver->run_rows(c, (range){first, end}, worker);
    float_state_leave(saved);
    return TK_OK;
}

typedef struct phase_of_call {
    const call *call;
    int phase;
} phase_of_call;

static bool is_serial(const call *c)
{
    return c->plan->workers == 1 || c->in_order;
}

static void run_share(void *context, int32_t worker)
{
    const phase_of_call *now = context;
    const plan *p = now->call->plan;
    run_guarded(now->call, now->phase, partition(p->blocks, p->workers, worker), worker);
}

static bool next_phase(void *context, int workers, int worker, team_phase *phase)
{
    (void)worker;
    phase_of_call *now = context;
    const plan *p = now->call->plan;
    if (is_serial(now->call)) {
        *phase = (team_phase){1, 1};
        return ++now->phase == 0;
    }
    const int queues = (int)min64(p->workers, workers);
    *phase = (team_phase){queues, slots_of(p, queues), p->budget.schedule == TK_SCHEDULE_FIXED,
                          p->nanoseconds / p->phases};
    return ++now->phase < p->phases;
}

static void run_task(const void *context, int queues, int queue, int slot, int worker, int *last)
{
    const phase_of_call *now = context;
    if (is_serial(now->call))
        run_alone(now->call);
    else
        *last |= run_slot(now->call, (task){now->phase, .worker = worker, .follows = *last}, queues,
                          queue, slot);
}

void tk_run(const tk_call *shell, const tk_executor *executor)
{
    const call *c = (const call *)shell;
    const plan *p = c->plan;
    if (!p)
        return;
    if (!executor && !is_serial(c)) {
        tk_with_team((team_job){next_phase, run_task, &(phase_of_call){c, -1}}, p->workers,
                     p->budget.schedule == TK_SCHEDULE_FIXED);
        return;
    }
    for (phase_of_call now = {c}; now.phase < p->phases; now.phase++)
        if (is_serial(c))
            run_guarded(c, now.phase, (range){0, p->blocks}, 0);
        else
            executor->parallel_for(executor->context, p->workers, run_share, &now);
}

typedef struct call_list {
    phase_of_call now; /* first, for run_task */
    tk_call bound;
    const tk_listed_call *next, *end;
    void *workspace;
    size_t workspace_bytes;
    tk_error *error;
    tk_status status;
} call_list;

static bool next_in_list(void *context, int workers, int worker, team_phase *phase)
{
    call_list *l = context;
    while (!l->now.call || !next_phase(&l->now, workers, worker, phase)) {
        if (l->next == l->end)
            return false;
        l->status = tk_bind(&l->bound, l->next->plan, l->next->buffers, l->workspace,
                            l->workspace_bytes, l->error);
        if (l->status != TK_OK)
            return false;
        l->next++;
        l->now = (phase_of_call){(const call *)&l->bound, -1};
    }
    return true;
}

tk_status tk_run_list(const tk_listed_call *calls, size_t count, void *workspace,
                      size_t workspace_bytes, tk_error *error)
{
    if (count == 0)
        return TK_OK;
    if (!calls)
        return FAIL(error, TK_ERROR_ARGUMENT, "calls is NULL, but it is required");
    int workers = 1;
    bool fixed = false;
    for (size_t i = 0; i < count; i++) {
        const plan *p = (const plan *)calls[i].plan;
        if (!p || !p->kernel)
            return FAIL(error, TK_ERROR_ARGUMENT,
                        "calls[%zu].plan is not one that planning has filled in", i);
        workers = (int)max64(workers, p->workers);
        fixed |= p->budget.schedule == TK_SCHEDULE_FIXED;
    }
    call_list list = {.next = calls, calls + count, workspace, workspace_bytes, error};
    tk_with_team((team_job){next_in_list, run_task, &list}, workers, fixed);
    return list.status;
}

const char *tk_call_split(const tk_call *shell)
{
    const call *c = (const call *)shell;
    if (!c->plan)
        return NULL;
    const driver *d = c->plan->kernel->driver;
    return c->plan->op->splits[d->split_taken ? d->split_taken(c) : c->plan->split].info.name;
}
