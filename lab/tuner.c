#include "lab/tuner.h"

#include <stdlib.h>

#include "dispatch/profile/profile.h"
#include "dispatch/tuning/tuning.h"
#include "dispatch/tuning/tuning_text.h"
#include "lab/race.h"

/* Trial 0 is the program as it was. */
enum { MAX_TRIALS = 64, LEAST_ROUNDS = 9, LEAST_FINAL_ROUNDS = 16, FINAL_TIMES_LONGER = 2 };

typedef struct kind {
    tuning_key key;
    tk_plan plans[MAX_TRIALS];
    subject timings[MAX_TRIALS];
    double counted[MAX_TRIALS]; /* nanoseconds, in the samples so far */
} kind;

typedef struct work {
    tuner *t;
    tuning *file, *scratch;
    race race;
    int trial_count;
    runner trials[MAX_TRIALS], pair[2];
    tk_profile *profiles[MAX_TRIALS];
    int64_t counted_runs[MAX_TRIALS];
    kind kinds[MAX_KINDS];
} work;

/* ---- Candidates ---- */

static bool same_key(const tuning_key *a, const tuning_key *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* One that is expected to be far slower is left out, as it would only take time. */
static tk_status list_plans(work *w, kind *k, finding *f, const step *s, tk_error *error)
{
    const plan *p = s->call.plan;
    const tk_plan *usual = (const tk_plan *)p;
    stated_call c;
    tk_restate_call(&c, s);
    race *r = &w->race;
    r->call = (timed_call){c.op, c.args, c.options};
    r->threads = w->t->threads;
    r->count = 0;
    const axes storable = {.isas = {1, {p->budget.isa}}, .schedules = {1, {p->budget.schedule}}};
    TRY(list_candidates(r, &storable, error));
    const double slowest = 3 * tk_plan_nanoseconds(usual, p->cold) + 20000;
    for (int i = 0; i < r->count && f->candidates + 1 < MAX_TRIALS; i++) {
        const tk_plan *other = &r->candidates[i].contender.plan;
        if (!cuts_alike(other, usual) && tk_plan_nanoseconds(other, p->cold) <= slowest)
            k->plans[++f->candidates] = *other;
    }
    w->trial_count = (int)max64(w->trial_count, f->candidates + 1);
    return TK_OK;
}

/* A repeated call is not split, and no entry overrides a call's options. */
static tk_status list_kinds(work *w, tk_error *error)
{
    tuner *t = w->t;
    const tk_program *g = w->trials->program;
    for (int64_t i = 0; i < g->step_count; i++) {
        const step *s = &g->steps[i];
        const plan *p = s->call.plan;
        const tuning_key key = tuning_key_of(p, p->budget.isa);
        int found = 0;
        while (found < t->count && !same_key(&w->kinds[found].key, &key))
            found++;
        if (found < t->count || s->planned->repeats || p->forced || !p->budget.tuning)
            continue;
        if (t->count == MAX_KINDS)
            return FAIL(error, TK_ERROR_SIZE, "the program has over %d kinds of call to tune",
                        MAX_KINDS);
        w->kinds[found].key = key;
        t->findings[t->count++] = (finding){tk_line_of(t->profile, s, g->workers, 0)};
        TRY(list_plans(w, &w->kinds[found], &t->findings[found], s, error));
    }
    return TK_OK;
}

/* ---- The sweep ---- */

static tk_status add_plan(tuning *table, const tk_plan *chosen, tk_error *error)
{
    const tuning_entry entry = entry_of((const plan *)chosen);
    return tk_add_entry(table, &entry, error);
}

static tk_status start_trial(work *w, int n, tk_error *error)
{
    memcpy(w->scratch, w->file, FULL_TUNING_BYTES);
    for (int i = 0; i < w->t->count; i++)
        if (n <= w->t->findings[i].candidates)
            TRY(add_plan(w->scratch, &w->kinds[i].plans[n], error));
    TRY(runner_start(&w->trials[n], w->t->program, w->t->threads, w->scratch, error));
    w->profiles[n] = tk_profile_new(0);
    return w->profiles[n] ? tk_profile_watch(w->profiles[n], w->trials[n].program, error)
                          : FAIL(error, TK_ERROR_MEMORY, "could not allocate a profile");
}

/* A kind's sample is what its lines have gained, waits and all. */
static void sample_kinds(void *context, int n)
{
    work *w = context;
    const tk_profile *profile = w->profiles[n];
    for (kind *k = w->kinds; k < w->kinds + w->t->count; k++) {
        double total = 0;
        for (const line *l = profile->lines; l < profile->lines + profile->line_count; l++)
            total += same_key(&l->tuned_by, &k->key) ? l->nanoseconds + l->waiting : 0;
        subject *s = &k->timings[n];
        s->samples[s->count++] =
            1e-9 * (total - k->counted[n]) / (double)(profile->runs - w->counted_runs[n]);
        k->counted[n] = total;
    }
    w->counted_runs[n] = profile->runs;
}

/* A gain that is a tiny part of the whole could not be told from noise there. */
static void find_fastest(finding *f, const kind *k, double whole_seconds)
{
    for (int n = 1; n <= f->candidates; n++) {
        const summary ratio = ratio_of(&k->timings[n], &k->timings[0]);
        if (n == 1 || ratio.median < f->calls.median) {
            f->calls = ratio;
            f->fastest = k->plans[n];
        }
    }
    const double saved = (1 - f->calls.median) * seconds_of(&k->timings[0]).median;
    f->tried = f->candidates > 0 && f->calls.median < 0.98 && saved > 0.002 * whole_seconds;
}

/* ---- The whole program, with and without a winner ---- */

static void free_pair(work *w)
{
    for (int i = 0; i < 2; i++) {
        runner_free(&w->pair[i]);
        w->pair[i] = (runner){0};
    }
}

static tk_status confirm(work *w, finding *f, tk_error *error)
{
    const tuner *t = w->t;
    free_pair(w);
    memcpy(w->scratch, w->file, FULL_TUNING_BYTES);
    TRY(add_plan(w->scratch, &f->fastest, error));
    TRY(runner_start(&w->pair[0], t->program, t->threads, w->file, error));
    TRY(runner_start(&w->pair[1], t->program, t->threads, w->scratch, error));
    const rounds how = {LEAST_FINAL_ROUNDS, FINAL_TIMES_LONGER * t->seconds, t->interrupted};
    TRY(runners_time(w->pair, 2, how, error));
    f->whole = ratio_of(&w->pair[1].timing, &w->pair[0].timing);
    f->kept = f->whole.high < 1;
    if (!f->kept)
        return TK_OK;
    TRY(add_plan(w->file, &f->fastest, error));
    return tk_save_tuning(t->path, &f->fastest, 1, error);
}

static tk_status tune(work *w, tk_error *error)
{
    tuner *t = w->t;
    TRY(tk_save_tuning(t->path, NULL, 0, error)); /* fails now, not after the timing */
    TRY(tk_read_tuning_file(w->file, t->path, error));
    TRY(runner_start(w->trials, t->program, t->threads, w->file, error));
    TRY(tk_profile_watch(t->profile, w->trials->program, error));
    TRY(list_kinds(w, error));
    for (int n = 1; n < w->trial_count; n++)
        TRY(start_trial(w, n, error));
    const rounds how = {LEAST_ROUNDS, t->seconds, t->interrupted, sample_kinds, w};
    TRY(runners_time(w->trials, w->trial_count, how, error));
    for (int i = 0; i < t->count; i++) {
        find_fastest(&t->findings[i], &w->kinds[i], seconds_of(&w->trials->timing).median);
        if (t->findings[i].tried)
            TRY(confirm(w, &t->findings[i], error));
    }
    return TK_OK;
}

tk_status tune_program(tuner *t, tk_error *error)
{
    work *w = calloc(1, sizeof *w);
    tuning *file = calloc(1, FULL_TUNING_BYTES), *scratch = malloc(FULL_TUNING_BYTES);
    tk_status status;
    t->count = 0;
    if (w && file && scratch) {
        w->t = t, w->file = file, w->scratch = scratch;
        w->trial_count = 1;
        w->profiles[0] = t->profile;
        status = tune(w, error);
        free_pair(w);
        for (int n = 0; n < w->trial_count; n++) {
            runner_free(&w->trials[n]);
            tk_profile_free(n > 0 ? w->profiles[n] : NULL);
        }
    } else {
        status = FAIL(error, TK_ERROR_MEMORY, "could not allocate the trials");
    }
    free(scratch);
    free(file);
    free(w);
    return status;
}
