#include "bench/measure/swept.h"

#include "bench/base/errors.h"
#include "bench/cases/axes.h"
#include "bench/measure/arithmetic.h"
#include "bench/measure/limit.h"
#include "bench/measure/timing.h"

static void start(swept *s, request *q, const invocation *v, bool storable)
{
    static axes wanted;
    job_request(q, s->job, v);
    wanted = *read_axes(q, v);
    instance_make(&s->instance, q, true);
    tk_error error;
    if (storable) {
        tk_plan usual;
        must(instance_plan(&s->instance, &usual, &q->options, &error), &error);
        wanted.isas = (names){1, {tk_plan_isa(&usual)}};
        wanted.schedules = (numbers){1, {q->options.schedule}};
    }
    const timed_call timed = instance_to_time(&s->instance, &q->options, s->job->cold);
    must(race_start(&s->race, &timed, &wanted, &error), &error);
}

void sweep_job(swept *s, const job *j, const invocation *v, double seconds, bool storable)
{
    static request q;
    race *r = &s->race;
    s->job = j;
    start(s, &q, v, storable);

    const tk_plan *usual = &r->candidates->contender.plan;
    limit memory = limit_of(r->call.op, usual, q.in_place, r->turns.count, r->threads);
    limit_prepare(&memory, !j->cold);
    arithmetic products = arithmetic_of(usual, r->threads);
    const bool multiplies = products.multiply_adds > 0;
    subject limits[] = {{limit_call, &memory}, {arithmetic_call, &products}};
    race_time(r, seconds, limits, 1 + multiplies, interrupted);
    limit_free(&memory);
    s->memory_seconds = seconds_of(&limits[0]).median;
    s->arithmetic_seconds = multiplies ? seconds_of(&limits[1]).median : 0;

    show_progress(NULL, 0, 0, 0);
    text warning;
    for (int i = 0; race_warning(r, i, warning.chars, sizeof warning.chars); i++)
        caution("%s %s: %s", j->op->name, shape_text(case_shape(&s->instance)).chars,
                warning.chars);
}

void swept_free(swept *s)
{
    race_free(&s->race);
    instance_free(&s->instance);
}
