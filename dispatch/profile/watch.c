/* While a program runs, a worker writes only to memory of its own. The sums are made at the end. */
#include "dispatch/profile/watch.h"

#include <stdlib.h>
#include <string.h>

/* One allocation holds it and its arrays. */
typedef struct watch {
    _Alignas(CACHE_LINE) tk_profile *profile;
    int64_t *busy;   /* [workers][stride]: nanoseconds on each step */
    int64_t *starts; /* of each phase, and then the run's end */
    int *lines;      /* of each step */
    int64_t stride;
} watch;

static bool give_ring(track *t, int length)
{
    if (!t->spans && length > 0)
        t->spans = malloc((size_t)length * sizeof *t->spans);
    return t->spans || length == 0;
}

static watch *new_watch(tk_profile *profile, const tk_program *g)
{
    bool ready = give_ring(&profile->phases, profile->ring_length);
    for (int i = 0; i < g->workers; i++)
        ready &= give_ring(&profile->workers[i], profile->ring_length);
    profile->worker_count = (int)max64(profile->worker_count, g->workers);

    const int64_t stride = round_up(g->step_count + 1, CACHE_LINE / sizeof(int64_t));
    watch *w = ready ? aligned_alloc(CACHE_LINE, sizeof *w + (size_t)((g->workers + 2) * stride) *
                                                                 sizeof(int64_t))
                     : NULL;
    if (!w)
        return NULL;
    int64_t *busy = (int64_t *)(w + 1), *starts = busy + g->workers * stride;
    memset(busy, 0, (size_t)(starts - busy) * sizeof *busy);
    *w = (watch){profile, busy, starts, (int *)(starts + stride), stride};
    for (int64_t i = 0; i < g->step_count; i++)
        w->lines[i] = tk_line_of(profile, &g->steps[i], g->workers, i ? w->lines[i - 1] : 0);
    return w;
}

tk_status tk_profile_watch(tk_profile *profile, tk_program *g, tk_error *error)
{
    if (!g)
        return FAIL(error, TK_ERROR_ARGUMENT, "program is NULL, but it is required");
    if (profile && profile->modelled)
        return FAIL(error, TK_ERROR_ARGUMENT, "the profile is modelled, and cannot measure too");
    watch *w = profile ? new_watch(profile, g) : NULL;
    if (profile && !w)
        return FAIL(error, TK_ERROR_MEMORY, "could not allocate room for the profile");
    free(g->watch);
    g->watch = w;
    return TK_OK;
}

static void keep(const tk_profile *profile, track *t, span s)
{
    if (t->spans)
        t->spans[t->count++ % profile->ring_length] = s;
}

void tk_note_piece(const tk_program *g, const step *s, int worker, int queue, int64_t start)
{
    const watch *w = g->watch;
    const int64_t end = tk_nanoseconds(), index = s - g->steps;
    w->busy[worker * w->stride + index] += end - start;
    keep(w->profile, &w->profile->workers[worker],
         (span){start, end, (int32_t)(g->open - g->phases), w->lines[index], (int32_t)s->number,
                queue});
}

static void add_run(const tk_program *g, int workers)
{
    const watch *w = g->watch;
    for (int64_t p = 0; p < g->phase_count; p++) {
        const range steps = g->phases[p].steps;
        double times[MAX_STEPS_IN_PHASE] = {0};
        for (int worker = 0; worker < workers; worker++)
            for (int64_t i = steps.first; i < steps.end; i++)
                times[i - steps.first] += (double)w->busy[worker * w->stride + i] / workers;
        tk_add_phase(w->profile, g, &g->phases[p], w->lines + steps.first, times,
                     (double)(w->starts[p + 1] - w->starts[p]));
        keep(w->profile, &w->profile->phases, (span){w->starts[p], w->starts[p + 1], (int32_t)p});
    }
    w->profile->runs++;
}

void tk_note_phase(const tk_program *g, int64_t phase, int64_t start, int workers)
{
    const watch *w = g->watch;
    w->starts[phase] = start;
    if (phase < g->phase_count)
        return;
    if (g->error.status == TK_OK)
        add_run(g, workers);
    memset(w->busy, 0, (size_t)(g->workers * w->stride) * sizeof *w->busy);
}
