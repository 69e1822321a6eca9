/* Making a program, and adding calls to it. */
#include <stdlib.h>
#include <string.h>

#include "dispatch/plan.h"
#include "dispatch/program/program.h"
#include "dispatch/tuning/tuning.h"
#include "kernels/simd/float_state.h"

static team_word *new_words(int workers)
{
    return aligned_alloc(CACHE_LINE, sizeof(team_word) * (size_t)team_words(workers));
}

static tk_program *new_program(const tuning *table)
{
    tk_program *g = aligned_alloc(_Alignof(tk_program), sizeof *g);
    if (!g)
        return NULL;
    *g = (tk_program){.tuning = table,
                      .costs = *tk_costs_of(table),
                      .workers = 1,
                      .words = new_words(1),
                      .seats = 1};
    g->costs.launch = g->costs.barrier; /* the team is awake already */
    if (g->words)
        return g;
    free(g);
    return NULL;
}

tk_program *tk_program_new(void)
{
    return new_program(tk_current_tuning());
}

void tk_program_free(tk_program *g)
{
    if (!g)
        return;
    while (g->latest) {
        planned *earlier = g->latest->earlier;
        free(g->latest);
        g->latest = earlier;
    }
    free(g->watch);
    free(g->steps);
    free(g->phases);
    free(g->words);
    free(g);
}

/* There are never more phases than steps, so the two lists grow together. */
static bool make_room(tk_program *g, const planned *how)
{
    if (how->threads > g->seats) {
        team_word *words = new_words(how->threads);
        if (!words)
            return false;
        free(g->words);
        g->words = words;
        g->seats = how->threads;
    }
    const int64_t needed = g->step_count + phases_of(&how->plan);
    if (needed <= g->capacity)
        return true;
    step *steps = realloc(g->steps, 2 * (size_t)needed * sizeof *steps);
    if (!steps)
        return false;
    g->steps = steps;
    program_phase *phases = realloc(g->phases, 2 * (size_t)needed * sizeof *phases);
    if (!phases)
        return false;
    g->phases = phases;
    g->capacity = 2 * needed;
    return true;
}

static __attribute__((noinline)) tk_status add(tk_program *g, const tk_operator *op,
                                               const void *args, const tk_options *options,
                                               tk_error *error)
{
    const planned *how;
    TRY(tk_find_plan(g, &how, op, args, options, error));
    void *buffers[TK_MAX_TENSORS];
    tk_collect_buffers(buffers, how->plan.op, args);
    call c = {&how->plan};
    const tk_status status = tk_bind_pointers(&c, buffers, error);
    if (status != TK_OK) {
        tk_blame(error, op->name);
        return status;
    }
    if (!make_room(g, how))
        return FAIL(error, TK_ERROR_MEMORY, "%s: could not allocate room in the program", op->name);
    tk_schedule_call(g, how, &c);
    g->cleared = NULL;
    return TK_OK;
}

tk_status tk_program_add(tk_program *g, const tk_operator *op, const void *args,
                         const tk_options *options, tk_error *error)
{
    if (!g || !op)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is NULL, but it is required",
                    g ? "op" : "program");
    if (g->watch)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s: a program takes no calls while a profile watches it", op->name);
    const float_state saved = float_state_enter();
    const tk_status status = add(g, op, args, options, error);
    float_state_leave(saved);
    return status;
}

tk_status tk_replan(tk_program **copy, const tk_program *g, int threads, int64_t bandwidth,
                    const tuning *table, tk_error *error)
{
    *copy = new_program(table);
    tk_status status = *copy ? TK_OK : FAIL(error, TK_ERROR_MEMORY, "could not allocate a program");
    for (int64_t i = 0; status == TK_OK && i < g->step_count; i++) {
        if (g->steps[i].phase > 0)
            continue;
        stated_call c;
        tk_restate_call(&c, &g->steps[i]);
        c.options.threads = threads;
        c.options.bandwidth = bandwidth ? bandwidth : c.options.bandwidth;
        status = tk_program_add(*copy, c.op, c.args, &c.options, error);
    }
    if (status != TK_OK) {
        tk_program_free(*copy);
        *copy = NULL;
    }
    return status;
}

/* With room to move its start to a cache line. */
size_t tk_program_workspace(const tk_program *g)
{
    const int64_t bytes =
        g->shared_bytes + g->workers * g->private_bytes + g->counters * (int64_t)sizeof(team_word);
    return bytes > 0 ? (size_t)bytes + CACHE_LINE - 1 : 0;
}
