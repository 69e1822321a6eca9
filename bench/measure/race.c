#include "bench/measure/race.h"

#include <stdlib.h>
#include <string.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"
#include "bench/measure/limit.h"
#include "bench/measure/timing.h"

/* ---- Entering ---- */

static bool same_plan(const tk_plan *a, const tk_plan *b)
{
    bool same = tk_plan_key(a) == tk_plan_key(b) && tk_plan_isa(a) == tk_plan_isa(b) &&
                tk_plan_blocks(a) == tk_plan_blocks(b);
    int64_t x, y;
    for (int i = 0; same && tk_plan_tiling(a, i, &x) && tk_plan_tiling(b, i, &y); i++)
        same = x == y;
    return same;
}

/* Options that do not apply, or that change nothing, make no entrant. */
static void enter(race *r, const tk_options *options)
{
    entrant *e = &r->entrants[r->count];
    if (r->count == MAX_ENTRANTS)
        die("there are over %d candidates; name an --isa, a --split or a --tile", MAX_ENTRANTS);
    *e = (entrant){.contender.turns = &r->turns,
                   .tile_bytes = options->tile_bytes,
                   .is_default = r->count == 0};
    if (instance_plan(r->turns.copies, &e->contender.plan, options, NULL) != TK_OK)
        return;
    for (int i = 0; i < r->count; i++)
        if (same_plan(&r->entrants[i].contender.plan, &e->contender.plan))
            return;
    r->count++;
}

static void enter_splits(race *r, const tk_options *given, const char *isa)
{
    const int64_t tiles[] = {0, tk_cache_bytes(1) / 8, tk_cache_bytes(2) / 4};
    const tk_split_info *split;
    for (int s = 0; (split = tk_operator_split(r->job->op, s)); s++) {
        for (int blocks = 1; blocks < 2 * r->threads; blocks *= 2) {
            for (int t = 0; t < COUNT_OF(tiles); t++) {
                tk_options o = *given;
                o.isa = isa;
                o.split = given->split ? given->split : split->name;
                o.blocks = given->blocks         ? given->blocks
                           : blocks < r->threads ? blocks
                                                 : r->threads;
                o.tile_bytes = given->tile_bytes ? given->tile_bytes : tiles[t];
                enter(r, &o);
            }
        }
    }
}

static void enter_all(race *r, const tk_options *given, bool every_target)
{
    enter(r, given);
    const char *usual = tk_plan_isa(&r->entrants->contender.plan);
    enter_splits(r, given, usual);
    for (int i = 0; every_target && !given->isa && tk_isa_at(i + 1); i++)
        enter_splits(r, given, tk_isa_at(i));

    size_t most = 0;
    for (int i = 0; i < r->count; i++)
        if (tk_plan_workspace(&r->entrants[i].contender.plan) > most)
            most = tk_plan_workspace(&r->entrants[i].contender.plan);
    r->workspace = allocate((int64_t)most);
    for (int i = 0; i < r->count; i++)
        r->entrants[i].contender.workspace = r->workspace;
}

/* ---- Checking ---- */

/* Each entrant starts from the same bytes, in the outputs too. */
static void check_outputs(const race *r)
{
    const instance *start = r->turns.copies;
    instance expected, got;
    instance_copy(&expected, start);
    instance_copy(&got, start);
    instance_run(&expected, &r->entrants->contender.plan, r->workspace);
    for (int i = 1; i < r->count; i++) {
        const tk_plan *plan = &r->entrants[i].contender.plan;
        instance_run(&got, plan, r->workspace);
        for (int t = 0; t < got.tensor_count; t++) {
            const tk_tensor_info *info = tk_operator_tensor(got.op, t);
            if (!got.tensors[t].dtype || info->role == TK_INPUT)
                continue;
            const size_t bytes = (size_t)tensor_bytes(&got.tensors[t]);
            if (memcmp(got.tensors[t].data, expected.tensors[t].data, bytes) != 0)
                die("%s differs between the default and split %s on %s with %d blocks; this is a "
                    "bug",
                    info->name, tk_plan_split(plan), tk_plan_isa(plan), tk_plan_blocks(plan));
            memcpy(got.tensors[t].data, start->tensors[t].data, bytes);
        }
    }
    instance_free(&expected);
    instance_free(&got);
}

/* ---- Timing ---- */

static int faster_first(const void *a, const void *b)
{
    const double x = ((const entrant *)a)->median, y = ((const entrant *)b)->median;
    return (x > y) - (x < y);
}

static void time_all(race *r, bool in_place, double seconds)
{
    limit l = limit_of(&r->entrants->contender.plan, in_place, r->turns.count, r->threads);
    limit_prepare(&l, !r->job->cold);
    static subject subjects[MAX_ENTRANTS + 1];
    for (int i = 0; i < r->count; i++)
        subjects[i] = (subject){contender_call, &r->entrants[i].contender};
    subjects[r->count] = (subject){limit_call, &l};
    measure(subjects, r->count + 1, seconds * (r->count + 1), 9, !r->job->cold);
    limit_free(&l);

    r->limit_seconds = subjects[r->count].median;
    for (int i = 0; i < r->count; i++) {
        entrant *e = &r->entrants[i];
        e->samples = subjects[i].count;
        e->median = subjects[i].median;
        e->low = subjects[i].low;
        e->high = subjects[i].high;
    }
    qsort(r->entrants, (size_t)r->count, sizeof *r->entrants, faster_first);
    for (int i = 0; i < r->count; i++)
        r->entrants[i].tied = r->entrants[i].low <= r->entrants->high;
}

void race_run(race *r, const job *j, const invocation *v, double seconds, bool every_target)
{
    static request q;
    job_request(&q, j, v);
    r->job = j;
    r->count = 0;
    r->threads = q.options.threads ? q.options.threads : tk_default_threads();
    rotation_make(&r->turns, &q, j->cold);
    enter_all(r, &q.options, every_target);
    check_outputs(r);
    time_all(r, q.in_place, seconds);
}

void race_free(race *r)
{
    free(r->workspace);
    rotation_free(&r->turns);
}

const entrant *default_entrant(const race *r)
{
    const entrant *e = r->entrants;
    while (!e->is_default)
        e++;
    return e;
}
