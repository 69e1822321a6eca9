/* A program's account of itself. */
#include "dispatch/program/program.h"
#include "kernels/simd/float_state.h"

static int64_t phase_of(const tk_program *g, int64_t index)
{
    range phases = {0, g->phase_count};
    while (range_length(phases) > 1) {
        const int64_t middle = (phases.first + phases.end) / 2;
        *(g->phases[middle].steps.first <= index ? &phases.first : &phases.end) = middle;
    }
    return phases.first;
}

static bool checks_data(const tk_program *g, int64_t index)
{
    return g->steps[index].checker == index && g->steps[index].planned->checked;
}

static __attribute__((noinline)) void describe(const tk_program *g, int64_t index, tk_step *out)
{
    const step *s = &g->steps[index];
    *out = (tk_step){
        .op = &s->call.plan->op->about,
        .plan = (const tk_plan *)s->call.plan,
        .call = s->number,
        .phase = phase_of(g, index),
        .blocks = blocks_of(s),
        .checked = checks_data(g, index),
        .nanoseconds = nanoseconds_of(s),
    };
}

int tk_program_step(const tk_program *g, int64_t index, tk_step *out)
{
    if (index < 0 || index >= g->step_count)
        return 0;
    const float_state saved = float_state_enter();
    describe(g, index, out);
    float_state_leave(saved);
    return 1;
}

static __attribute__((noinline)) void add_up(const tk_program *g, tk_program_totals *t)
{
    *t = (tk_program_totals){g->call_count, g->step_count, .barriers = g->phase_count,
                             .workers = g->workers};
    for (int64_t p = 0; p < g->phase_count; p++) {
        const bool lone = g->phases[p].queues == 1;
        t->lone_phases += lone;
        for (int64_t i = g->phases[p].steps.first; i < g->phases[p].steps.end; i++) {
            const step *s = &g->steps[i];
            t->checks += checks_data(g, i);
            t->nanoseconds += nanoseconds_of(s);
            t->serial_nanoseconds +=
                lone || s->repeated ? nanoseconds_of(s) : s->call.plan->fold_nanoseconds;
        }
    }
}

void tk_program_summary(const tk_program *g, tk_program_totals *totals)
{
    const float_state saved = float_state_enter();
    add_up(g, totals);
    float_state_leave(saved);
}
