#include "lab/race.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/machine/machine.h"

/* ---- Checking ---- */

static tk_status run_once(const candidate *c, const buffer_set *set, tk_error *error)
{
    tk_call bound;
    TRY(contender_bind(&bound, &c->contender, set->buffers, error));
    tk_run(&bound, NULL);
    return TK_OK;
}

/* Each candidate starts from the same bytes, in the outputs too. */
static tk_status compare_outputs(const race *r, buffer_set *expected, buffer_set *got,
                                 tk_error *error)
{
    const tk_plan *usual = &r->candidates->contender.plan;
    const footprint *f = &((const plan *)usual)->footprint;
    TRY(copy_buffers(expected, &r->call, usual, false, error));
    TRY(copy_buffers(got, &r->call, usual, false, error));
    TRY(run_once(r->candidates, expected, error));
    for (const candidate *c = r->candidates + 1; c < r->candidates + r->count; c++) {
        TRY(run_once(c, got, error));
        EACH_TENSOR (i, f->written & f->used) {
            const int64_t low = f->extents[i].low;
            const size_t bytes = (size_t)(f->extents[i].high - low);
            const tk_plan *p = &c->contender.plan;
            if (memcmp((char *)got->buffers[i] + low, (char *)expected->buffers[i] + low, bytes) !=
                0)
                return FAIL(error, TK_ERROR_UNSUPPORTED,
                            "%s differs between the default and split %s on %s with %d blocks; "
                            "this is a bug",
                            tk_operator_tensor(r->call.op, i)->name, tk_plan_split(p),
                            tk_plan_isa(p), tk_plan_blocks(p));
            memcpy((char *)got->buffers[i] + low, (char *)r->call.buffers[i] + low, bytes);
        }
    }
    return TK_OK;
}

static tk_status share_workspace(race *r, tk_error *error)
{
    int64_t most = 0;
    for (int i = 0; i < r->count; i++)
        most = max64(most, (int64_t)tk_plan_workspace(&r->candidates[i].contender.plan));
    r->workspace = r->call.allocate(most);
    for (int i = 0; i < r->count; i++)
        r->candidates[i].contender.workspace = r->workspace;
    return r->workspace
               ? TK_OK
               : FAIL(error, TK_ERROR_MEMORY, "could not allocate %" PRId64 " bytes", most);
}

tk_status race_start(race *r, const timed_call *timed, const axes *wanted, tk_error *error)
{
    r->call = *timed;
    r->turns = (rotation){0};
    r->workspace = NULL;
    r->count = 0;
    r->threads = timed->options.threads ? timed->options.threads : tk_default_threads();
    TRY(list_candidates(r, wanted, error));
    TRY(share_workspace(r, error));

    tk_call checked; /* before anything is copied from the buffers */
    TRY(contender_bind(&checked, &r->candidates->contender, timed->buffers, error));
    buffer_set expected = {0}, got = {0};
    const tk_status status = compare_outputs(r, &expected, &got, error);
    free_buffers(&expected);
    free_buffers(&got);
    TRY(status);
    return rotation_make(&r->turns, timed, &r->candidates->contender.plan, error);
}

void race_free(race *r)
{
    free(r->workspace);
    rotation_free(&r->turns);
}

/* ---- Timing ---- */

/* A ratio is tight within 5%, or within a quarter of its distance from the fastest. Returns whether
 * none is unsure. */
static bool judge(race *r)
{
    const candidate *fastest = r->candidates;
    for (candidate *c = r->candidates; c < r->candidates + r->count; c++) {
        c->seconds = seconds_of(&c->timing);
        fastest = c->seconds.median < fastest->seconds.median ? c : fastest;
    }
    bool sure = true;
    for (candidate *c = r->candidates; c < r->candidates + r->count; c++) {
        c->ratio = ratio_of(&c->timing, &fastest->timing);
        c->ranked = c->ratio.high - c->ratio.low <= fmax(0.05, (c->ratio.low - 1) / 4);
        c->tied = c->ranked && c->ratio.low <= 1.01;
        c->unsure = !c->ranked || c->seconds.high > 1.15 * c->seconds.low;
        sure &= !c->unsure;
    }
    return sure;
}

static int faster_first(const void *a, const void *b)
{
    const double x = ((const candidate *)a)->seconds.median,
                 y = ((const candidate *)b)->seconds.median;
    return (x > y) - (x < y);
}

/* Looking often would stop at a lucky moment, so it judges only when the samples have doubled. */
void race_time(race *r, double seconds, subject *others, int other_count, bool (*interrupted)(void))
{
    enum { LEAST_ROUNDS = 9, FIRST_JUDGED = 16 };
    const bool warm = !r->call.cold;
    for (candidate *c = r->candidates; c < r->candidates + r->count; c++) {
        c->timing = (subject){contender_call, &c->contender};
        start_sampling(&c->timing, warm);
    }
    for (int i = 0; i < other_count; i++)
        start_sampling(&others[i], warm);

    const counters events = counters_open();
    const double end = now() + seconds * (r->count + other_count);
    for (int rounds = 1; rounds <= MAX_SAMPLES; rounds++) {
        for (int i = 0; i < r->count; i++)
            take_sample(&r->candidates[i].timing, warm, &events);
        for (int i = 0; i < other_count; i++)
            take_sample(&others[i], warm, NULL);
        const bool doubled = rounds >= FIRST_JUDGED && (rounds & (rounds - 1)) == 0;
        if (rounds >= LEAST_ROUNDS && (now() > end || interrupted() || (doubled && judge(r))))
            break;
    }
    counters_close(&events);
    judge(r);
    qsort(r->candidates, (size_t)r->count, sizeof *r->candidates, faster_first);
}

/* ---- Results ---- */

static int cores(void)
{
    cpu_set_t allowed;
    const int count =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : TK_MAX_THREADS;
    return tk_machine()->cpu_quota ? (int)min64(count, tk_machine()->cpu_quota) : count;
}

bool race_warning(const race *r, int index, char *text, size_t size)
{
    int threads = 1, stalls = 0;
    const int samples = r->candidates->timing.count;
    for (const candidate *c = r->candidates; c < r->candidates + r->count; c++) {
        threads = (int)max64(threads, tk_plan_workers(&c->contender.plan));
        stalls = (int)max64(stalls, stalls_of(&c->timing));
    }
    if (threads > cores() && index-- == 0)
        return snprintf(text, size, "%d threads share %d core%s, and so wait for each other",
                        threads, cores(), cores() == 1 ? "" : "s");
    return 5 * stalls > samples && index == 0 &&
           snprintf(text, size,
                    "%d of a candidate's %d samples stalled; something else is using the machine",
                    stalls, samples);
}

const candidate *default_candidate(const race *r)
{
    const candidate *c = r->candidates;
    while (!c->is_default)
        c++;
    return c;
}

const char *schedule_of(const candidate *c)
{
    return c->options.schedule == TK_SCHEDULE_FIXED ? "fixed" : "claimed";
}

double events_of(const candidate *c, int counter)
{
    return c->timing.events[counter] / (double)c->timing.repeats / c->timing.count;
}
