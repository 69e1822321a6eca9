/* Running a program. */
#include <string.h>

#include "dispatch/profile/watch.h"
#include "dispatch/program/program.h"
#include "dispatch/tasks.h"
#include "dispatch/threads.h"
#include "kernels/simd/float_state.h"

static char *private_memory(const tk_program *g, int worker)
{
    return g->workspace + g->shared_bytes + worker * g->private_bytes;
}

static team_word *counters_of(const tk_program *g)
{
    return (team_word *)private_memory(g, g->workers);
}

static char *workspace_of(const tk_program *g, const step *s, int worker)
{
    return (s->planned->repeats ? private_memory(g, worker) : g->workspace) + s->workspace;
}

/* A step's call, as this worker sees it. */
static call call_for(const tk_program *g, const step *s, int worker)
{
    call c = s->call;
    c.workspace = workspace_of(g, s, worker);
    if (c.plan->counters > 0)
        c.counters = counters_of(g) + s->counter;
    c.in_order = s->checker != NO_CHECK && g->steps[s->checker].call.in_order;
    EACH_TENSOR (i, c.plan->footprint.used) {
        if (s->source[i] != NO_COPY)
            c.buffers[i] = private_memory(g, worker) + s->source[i];
    }
    return c;
}

static void copy_tensor(char *to, const char *from, const extent *e)
{
    memcpy(to + e->low, from + e->low, (size_t)(e->high - e->low));
}

static void repeat(const tk_program *g, const step *s, int worker)
{
    call c = call_for(g, s, worker);
    const plan *p = c.plan;
    EACH_TENSOR (i, p->footprint.written) {
        char *copy = private_memory(g, worker) + s->copy[i];
        if (s->planned->partial >> i & 1)
            copy_tensor(copy, c.buffers[i], &p->footprint.extents[i]);
        c.buffers[i] = copy;
    }
    run_alone(&c);
}

static void publish(const tk_program *g, const step *s, int worker)
{
    const footprint *f = &s->call.plan->footprint;
    EACH_TENSOR (i, f->written)
        copy_tensor(s->call.buffers[i], private_memory(g, worker) + s->copy[i], &f->extents[i]);
}

static int slots_in(const step *s, int queues)
{
    return blocks_of(s) > 1 ? slots_of(s->call.plan, queues) : blocks_of(s);
}

/* A queue has its share of one step after another. A step with few blocks starts at the queue where
 * the one before it ended. *last is 0, or which step's task the worker ran last, counted from 2. */
static inline __attribute__((always_inline)) void run_slot_of(const tk_program *g, bool watched,
                                                              int queues, int from_queue, int slot,
                                                              int worker, int *last)
{
    const step *first = g->steps + g->open->steps.first, *end = g->steps + g->end, *s;
    for (s = first; *last == 0 && s < end; s++) {
        if (!s->repeated)
            continue;
        const int64_t start = watched ? tk_nanoseconds() : 0;
        repeat(g, s, worker);
        if (watched)
            tk_note_piece(g, s, worker, NO_QUEUE, start);
    }
    *last += *last == 0;

    int queue = from_queue;
    for (s = first; s < end && slot >= slots_in(s, queues); s++) {
        slot -= slots_in(s, queues);
        if (blocks_of(s) < queues)
            queue += queue < blocks_of(s) ? queues - blocks_of(s) : -blocks_of(s);
    }
    if (s == end || queue >= blocks_of(s))
        return;
    const int64_t start = watched ? tk_nanoseconds() : 0;
    const call c = call_for(g, s, worker);
    const int number = 2 + (int)(s - first);
    if (c.plan->workers == 1)
        run_alone(&c);
    else if (run_slot(&c, (task){s->phase, .worker = worker, .follows = *last == number}, queues,
                      queue, slot))
        *last = number;
    else
        return;
    if (watched)
        tk_note_piece(g, s, worker, from_queue, start);
}

static void run_task(const void *context, int queues, int queue, int slot, int worker, int *last)
{
    run_slot_of(context, false, queues, queue, slot, worker, last);
}

static void run_watched_task(const void *context, int queues, int queue, int slot, int worker,
                             int *last)
{
    run_slot_of(context, true, queues, queue, slot, worker, last);
}

static tk_status check(tk_program *g, step *s, int worker)
{
    call c = s->call;
    c.workspace = workspace_of(g, s, worker);
    c.in_order = false;
    const tk_status status = c.plan->kernel->driver->check(&c, &g->error);
    if (status != TK_OK)
        tk_blame(&g->error, c.plan->op->about.name);
    if (s->call.in_order != c.in_order) /* or else the other workers keep the line */
        s->call.in_order = c.in_order;
    return status;
}

/* The steps before one that fails its check still run, and the program ends with their phase. A
 * call among them is whole, since only the last step of a phase can have another to come. */
static bool next_phase(void *context, int workers, int worker, team_phase *phase)
{
    tk_program *g = context;
    for (int64_t i = g->open ? g->open->steps.first : 0; i < g->end; i++)
        if (g->steps[i].repeated)
            publish(g, &g->steps[i], worker);
    if (g->end == g->step_count || g->error.status != TK_OK)
        return false;

    for (int64_t i = 0; !g->open && i < g->counters; i++) /* only now is the workspace ours */
        atomic_init(&counters_of(g)[i].value, 0);
    const program_phase *open = g->open ? g->open + 1 : g->phases;
    const int queues = (int)min64(open->queues, workers);
    int slots = 0;
    int64_t end = open->steps.first;
    for (; end < open->steps.end; end++) {
        step *s = &g->steps[end];
        if (s->checker == end && check(g, s, worker) != TK_OK)
            break;
        slots += slots_in(s, queues);
    }
    g->open = open;
    g->end = end;
    const tk_schedule schedule = g->steps[open->steps.first].call.plan->budget.schedule;
    *phase = (team_phase){queues, (int)max64(1, slots), schedule == TK_SCHEDULE_FIXED,
                          open->nanoseconds};
    return true;
}

/* A phase starts with its checks. */
static bool next_watched_phase(void *context, int workers, int worker, team_phase *phase)
{
    const tk_program *g = context;
    const int64_t start = tk_nanoseconds();
    const bool goes_on = next_phase(context, workers, worker, phase);
    if (goes_on)
        tk_note_phase(g, g->open - g->phases, start, workers);
    else
        tk_note_phase(g, g->phase_count, tk_nanoseconds(), workers);
    return goes_on;
}

/* A program that nobody watches reads no clock, and does not even ask whether it should. */
static team_job job_of(tk_program *g)
{
    return g->watch ? (team_job){next_watched_phase, run_watched_task, g}
                    : (team_job){next_phase, run_task, g};
}

static tk_status use_workspace(tk_program *g, void *workspace, size_t bytes, tk_error *error)
{
    const size_t needed = tk_program_workspace(g);
    g->workspace = (char *)g; /* never read, but offsets may be added to it */
    if (needed == 0)
        return TK_OK;
    TRY(take_workspace(&g->workspace, workspace, bytes, needed, "program", error));
    for (int64_t i = 0; workspace != g->cleared && i < g->step_count; i++) {
        const tk_status status = check_apart(&g->steps[i].call, workspace, needed, error);
        if (status != TK_OK) {
            tk_blame(error, g->steps[i].call.plan->op->about.name);
            return status;
        }
    }
    g->cleared = workspace;
    return TK_OK;
}

/* A program that cannot start ends at once. */
static tk_status rewind_program(tk_program *g, void *workspace, size_t bytes, tk_error *error)
{
    if (!g)
        return FAIL(error, TK_ERROR_ARGUMENT, "program is NULL, but it is required");
    g->open = NULL;
    g->end = 0;
    g->error.status = TK_OK;
    use_workspace(g, workspace, bytes, &g->error);
    return tk_program_status(g, error);
}

tk_status tk_program_run(tk_program *g, void *workspace, size_t workspace_bytes, tk_error *error)
{
    TRY(rewind_program(g, workspace, workspace_bytes, error));
    tk_with_team(job_of(g), g->workers, g->fixed);
    return tk_program_status(g, error);
}

tk_status tk_program_start(tk_program *g, void *workspace, size_t workspace_bytes, tk_error *error)
{
    if (g)
        tk_team_start(&g->team, job_of(g), g->workers, g->words);
    return rewind_program(g, workspace, workspace_bytes, error);
}

void tk_program_work(tk_program *g, int32_t worker)
{
    if (!g || worker < 0 || worker >= g->team.workers)
        return;
    const float_state saved = float_state_enter();
    tk_team_work(&g->team, worker);
    float_state_leave(saved);
}

tk_status tk_program_status(const tk_program *g, tk_error *error)
{
    if (error && g->error.status != TK_OK)
        *error = g->error;
    return g->error.status;
}
