/* Running the phases and blocks of a call. */
#include "dispatch/threads.h"
#include "kernels/kernel.h"
#include "kernels/simd/float_state.h"

static void guarded_block(const call *c, int phase, int block, int worker)
{
    const float_state saved = float_state_enter();
    c->plan->kernel->driver->run(c, phase, block, worker);
    float_state_leave(saved);
}

void tk_run_block(const tk_call *shell, int32_t phase, int32_t block, int32_t worker)
{
    const call *c = (const call *)shell;
    const plan *p = c->plan;
    if (p && phase >= 0 && phase < p->phases && block >= 0 && block < p->blocks && worker >= 0 &&
        worker < p->workers)
        guarded_block(c, phase, block, worker);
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

/* Runs the blocks of a phase that fall to one of `workers` workers. */
static void run_share(const void *context, int phase, int worker, int workers)
{
    const call *c = context;
    const range blocks = partition(c->plan->blocks, workers, worker);
    for (int64_t block = blocks.first; block < blocks.end; block++)
        guarded_block(c, phase, (int)block, worker);
}

typedef struct phase_of_call {
    const call *call;
    int phase;
} phase_of_call;

static void run_task(void *argument, int32_t worker)
{
    const phase_of_call *job = argument;
    run_share(job->call, job->phase, worker, job->call->plan->workers);
}

/* An OpenMP runtime may do arithmetic of its own on the calling thread. */
static bool guarded_team(const call *c)
{
    const float_state saved = float_state_enter();
    const bool ran =
        tk_run_on_team(&(const team_job){run_share, c, c->plan->phases, c->plan->workers});
    float_state_leave(saved);
    return ran;
}

void tk_run(const tk_call *shell, const tk_executor *executor)
{
    const call *c = (const call *)shell;
    if (!c->plan)
        return;
    const bool parallel = c->plan->workers > 1 && !c->in_order;
    if (parallel && !executor && guarded_team(c))
        return;
    for (int phase = 0; phase < c->plan->phases; phase++) {
        if (parallel && executor)
            executor->parallel_for(executor->context, c->plan->workers, run_task,
                                   &(phase_of_call){c, phase});
        else
            run_share(c, phase, 0, 1);
    }
}

const char *tk_call_split(const tk_call *shell)
{
    const call *c = (const call *)shell;
    if (!c->plan)
        return NULL;
    const driver *d = c->plan->kernel->driver;
    return c->plan->op->splits[d->split_taken ? d->split_taken(c) : c->plan->split].info.name;
}
