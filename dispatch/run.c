/* Running the phases and blocks of a call. */
#include "dispatch/threads.h"
#include "kernels/kernel.h"
#include "kernels/simd/float_state.h"

static void run_guarded(const call *c, task k)
{
    const float_state saved = float_state_enter();
    c->plan->kernel->driver->run(c, &k);
    float_state_leave(saved);
}

void tk_run_block(const tk_call *shell, int32_t phase, int32_t block, int32_t worker)
{
    const call *c = (const call *)shell;
    const plan *p = c->plan;
    if (p && phase >= 0 && phase < p->phases && block >= 0 && block < p->blocks && worker >= 0 &&
        worker < p->workers)
        run_guarded(c, (task){phase, block, worker, .pieces = 1});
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

static void run_blocks(const phase_of_call *job, range blocks, int worker)
{
    for (int64_t block = blocks.first; block < blocks.end; block++)
        run_guarded(job->call, (task){job->phase, (int)block, worker, .pieces = 1});
}

static void run_share(void *argument, int32_t worker)
{
    const phase_of_call *job = argument;
    const plan *p = job->call->plan;
    run_blocks(job, partition(p->blocks, p->workers, worker), worker);
}

static void run_piece(const void *context, int block, int piece, int worker)
{
    const phase_of_call *job = context;
    run_guarded(job->call, (task){job->phase, block, worker, piece, job->call->plan->pieces});
}

/* With a team, or an executor, or neither. */
static void run_phases(const call *c, team *helpers, const tk_executor *executor)
{
    const plan *p = c->plan;
    const bool parallel = p->workers > 1 && !c->in_order;
    for (phase_of_call job = {c}; job.phase < p->phases; job.phase++) {
        if (parallel && helpers)
            tk_share_out(helpers,
                         &(const team_job){run_piece, &job, p->blocks, p->pieces, p->workers,
                                           .fixed = p->budget.schedule == TK_SCHEDULE_FIXED,
                                           .nanoseconds = p->nanoseconds / p->phases});
        else if (parallel && executor)
            executor->parallel_for(executor->context, p->workers, run_share, &job);
        else
            run_blocks(&job, (range){0, p->blocks}, 0);
    }
}

static void lead_call(team *helpers, void *c)
{
    run_phases(c, helpers, NULL);
}

void tk_run(const tk_call *shell, const tk_executor *executor)
{
    const call *c = (const call *)shell;
    if (!c->plan)
        return;
    if (executor || c->plan->workers == 1 || c->in_order)
        run_phases(c, NULL, executor);
    else
        tk_with_team(c->plan->workers, c->plan->budget.schedule == TK_SCHEDULE_FIXED, lead_call,
                     (void *)c);
}

typedef struct call_list {
    const tk_listed_call *next, *end;
    void *workspace;
    size_t workspace_bytes;
    tk_error *error;
    tk_status status;
} call_list;

static void lead_list(team *helpers, void *context)
{
    for (call_list *l = context; l->next < l->end && l->status == TK_OK; l->next++) {
        tk_call bound;
        l->status = tk_bind(&bound, l->next->plan, l->next->buffers, l->workspace,
                            l->workspace_bytes, l->error);
        if (l->status == TK_OK)
            run_phases((const call *)&bound, helpers, NULL);
    }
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
    call_list list = {calls, calls + count, workspace, workspace_bytes, error};
    tk_with_team(workers, fixed, lead_list, &list);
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
