#include "lab/runner.h"

#include <stdlib.h>

#include "dispatch/program/program.h"

static void run(void *context)
{
    runner *r = context;
    tk_program_run(r->program, r->workspace, tk_program_workspace(r->program), &r->error);
}

static tk_status status_of(const runner *r, tk_error *error)
{
    return r->error.status == TK_OK ? TK_OK : FAIL(error, r->error.status, "%s", r->error.message);
}

tk_status runner_start(runner *r, const tk_program *calls, int threads, const tuning *table,
                       tk_error *error)
{
    *r = (runner){.timing = {run, r}};
    TRY(tk_replan(&r->program, calls, threads, 0, table, error));
    r->workspace = malloc(tk_program_workspace(r->program) + 1);
    if (!r->workspace)
        return FAIL(error, TK_ERROR_MEMORY, "could not allocate a workspace");
    start_sampling(&r->timing, false);
    return status_of(r, error);
}

void runner_free(runner *r)
{
    tk_program_free(r->program);
    free(r->workspace);
}

/* Every other round goes backward, so that none always follows the same one. */
tk_status runners_time(runner *runners, int count, rounds how, tk_error *error)
{
    const double end = now() + how.seconds * count;
    for (int round = 0; round < MAX_SAMPLES && (round < how.least || now() < end); round++) {
        for (int turn = 0; turn < count; turn++) {
            const int i = round % 2 ? count - 1 - turn : turn;
            if (how.interrupted())
                return FAIL(error, TK_ERROR_UNSUPPORTED, "the timing was interrupted");
            take_sample(&runners[i].timing, false, NULL);
            TRY(status_of(&runners[i], error));
            if (how.after)
                how.after(how.context, i);
        }
    }
    return TK_OK;
}
