/* The run that is expected of a program on a machine that is not here. A step takes what the
 * planner expects of its call. This adds what the steps of a phase do to each other, and the
 * barriers. */
#include "tiling/planner/model.h"

#include "dispatch/profile/profile.h"
#include "kernels/simd/float_state.h"

/* The planner's cost is that of two cores. Each doubling adds as much, or more if it crosses to
 * another socket. That factor is an estimate, and has not been measured. */
static double barrier_nanoseconds(const costs *c, int cores, int sockets)
{
    enum { BETWEEN_SOCKETS = 3 };
    return c->barrier * (log2((double)cores / sockets) + BETWEEN_SOCKETS * log2(sockets));
}

/* If it had the machine to itself. */
static double duration_of(const step *s)
{
    const plan *p = s->call.plan;
    if (p->workers == 1)
        return p->nanoseconds;
    const estimate e = p->op->splits[p->split].estimate(p);
    return (modelled_nanoseconds(p, &e, p->blocks, p->cold) -
            team_nanoseconds(&e, p->budget.costs)) /
           phases_of(p);
}

/* Repeated steps come first. The others run side by side, and share the cores and the memory.
 * The team waits for a fold that ends one. */
static void model_phase(tk_profile *profile, const tk_program *g, const program_phase *phase,
                        int cores, int sockets)
{
    const int count = (int)range_length(phase->steps);
    int lines[MAX_STEPS_IN_PHASE] = {0};
    double times[MAX_STEPS_IN_PHASE] = {0}, serial = 0, longest = 0, spread = 0, fetching = 0;
    for (int i = 0; i < count; i++) {
        const step *s = &g->steps[phase->steps.first + i];
        const plan *p = s->call.plan;
        lines[i] = tk_line_of(profile, s, cores, 0);
        line *l = &profile->lines[lines[i]];
        l->has_rates = true;
        if (l->level == IN_MEMORY)
            l->reading_rate = fmin(p->budget.bandwidth, g->costs.bandwidth.memory * cores);
        const double duration = duration_of(s);
        if (s->repeated) {
            serial += times[i] = duration;
            continue;
        }
        times[i] = duration * (double)min64(blocks_of(s), cores) / cores;
        spread += times[i];
        longest = fmax(longest, duration + p->fold_nanoseconds);
        if (l->level == IN_MEMORY)
            fetching += (double)p->footprint.bytes_read / p->budget.bandwidth / phases_of(p);
    }
    tk_add_phase(profile, g, phase, lines, times,
                 serial + fmax(longest, fmax(spread, fetching)) +
                     barrier_nanoseconds(&g->costs, cores, sockets));
}

static __attribute__((noinline)) tk_status model(tk_profile *profile, const tk_program *given,
                                                 int cores, int sockets, int64_t bandwidth,
                                                 tk_error *error)
{
    if (bandwidth == 0)
        bandwidth = (int64_t)(given->costs.bandwidth.socket * 1e9);
    tk_program *g;
    TRY(tk_replan(&g, given, cores, sockets * bandwidth, given->tuning, error));
    for (int64_t p = 0; p < g->phase_count; p++)
        model_phase(profile, g, &g->phases[p], cores, sockets);
    profile->modelled = true;
    profile->runs = 1;
    profile->worker_count = cores;
    tk_program_free(g);
    return TK_OK;
}

tk_status tk_profile_model(tk_profile *profile, const tk_program *program, int32_t cores,
                           int32_t sockets, int64_t bandwidth, tk_error *error)
{
    if (!profile || !program)
        return FAIL(error, TK_ERROR_ARGUMENT, "profile or program is NULL, but both are required");
    if (profile->runs > 0 || profile->worker_count > 0)
        return FAIL(error, TK_ERROR_ARGUMENT, "the profile is in use, but a model needs a new one");
    if (cores < 1 || cores > TK_MAX_THREADS)
        return FAIL(error, TK_ERROR_ARGUMENT, "cores is %d, but it must be from 1 to %d", cores,
                    TK_MAX_THREADS);
    if (sockets < 1 || sockets > cores)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "sockets is %d, but it must be from 1 to the %d cores", sockets, cores);
    if (bandwidth < 0 || bandwidth > (INT64_C(1) << 50) / sockets)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "bandwidth is %" PRId64 ", but all the sockets' must be from 0 to 2^50",
                    bandwidth);
    const float_state saved = float_state_enter();
    const tk_status status = model(profile, program, cores, sockets, bandwidth, error);
    float_state_leave(saved);
    return status;
}
