/* tilekey bench */
#include <stdio.h>
#include <stdlib.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"
#include "bench/cases/jobs.h"
#include "bench/cases/plan_json.h"
#include "bench/cases/workload.h"
#include "bench/measure/arithmetic.h"
#include "bench/measure/limit.h"
#include "bench/measure/timing.h"

typedef struct result {
    const job *job;
    int threads;
    instance instance;
    contender ours;
    limit limit;
    arithmetic arithmetic;
    int samples;
    summary timings[3]; /* ours, the memory limit's, and the arithmetic limit's if it has one */
} result;

static double bytes_moved(const result *r)
{
    return (double)(r->limit.bytes_read + r->limit.bytes_written);
}

static bool multiplies(const result *r)
{
    return r->arithmetic.multiply_adds > 0;
}

static double gop_per_second(const result *r)
{
    return 2 * r->arithmetic.multiply_adds / r->timings[0].median * 1e-9;
}

/* The slower of the two limits is the one that binds. */
static const summary *binding_limit(const result *r)
{
    return &r->timings[multiplies(r) && r->timings[2].median > r->timings[1].median ? 2 : 1];
}

static void print_result(result *r, bool first_of_operator)
{
    const summary *ours = &r->timings[0];
    if (first_of_operator)
        printf("\n%-22s %-16s %9s %-13s %9s %6s %7s %6s\n", text_of("%s", r->job->op->name).chars,
               text_of("%s, %d thread%s", tk_plan_isa(&r->ours.plan), r->threads,
                       r->threads == 1 ? "" : "s")
                   .chars,
               "key", "split", "time", "spread", "GB/s", "limit");
    /* A call that moves under a few lines is all fixed cost, and has no meaningful limit. */
    const bool tiny = bytes_moved(r) < 4096;
    printf("  %-20s %-16s %9s %-13s %9s %5.0f%% %7.1f %6s  %s\n",
           text_of("%s%s", r->job->name.chars, r->job->cold ? " (cold)" : "").chars,
           shape_text(case_shape(&r->instance)).chars, key_text(r->job->op, &r->ours.plan).chars,
           r->ours.ran, time_text(ours->median).chars, 100 * ours->spread,
           bytes_moved(r) / ours->median * 1e-9,
           tiny ? "-" : text_of("%.0f%%", 100 * binding_limit(r)->median / ours->median).chars,
           multiplies(r) ? text_of("of %-10s %5.0f GOP/s  %s",
                                   binding_limit(r) == &r->timings[2] ? "arithmetic" : "memory",
                                   gop_per_second(r), r->job->variant)
                               .chars
                         : r->job->variant);
    fflush(stdout);
}

static void result_as_json(result *r)
{
    json_object(NULL);
    json_string("case", r->job->name.chars);
    json_string("settings", r->job->settings.chars);
    json_plan(&r->instance, &r->ours.plan);
    json_case_shape(&r->instance);
    json_string("split_that_ran", r->ours.ran);
    json_bool("cold", r->job->cold);
    json_integer("threads", r->threads);
    json_integer("samples", r->samples);
    json_real("seconds", r->timings[0].median);
    json_real("modelled_seconds", 1e-9 * tk_plan_nanoseconds(&r->ours.plan, r->job->cold));
    json_real("spread", r->timings[0].spread);
    json_real("gb_per_second", bytes_moved(r) / r->timings[0].median * 1e-9);
    if (multiplies(r))
        json_real("gop_per_second", gop_per_second(r));
    json_limits(&r->ours.plan, r->timings[1].median, multiplies(r) ? r->timings[2].median : 0);
    const summary *bound = binding_limit(r);
    json_string("limit_method", bound == &r->timings[2] ? "arithmetic" : limit_method(&r->limit));
    json_real("limit_seconds", bound->median);
    json_real("limit_spread", bound->spread);
    json_real("share_of_limit", bound->median / r->timings[0].median);
    json_close();
}

static void time_job(result *out, const invocation *v, double seconds)
{
    static request r;
    const bool cold = out->job->cold;
    job_request(&r, out->job, v);
    out->threads = r.options.threads ? r.options.threads : tk_default_threads();

    tk_error error;
    rotation turns;
    contender *ours = &out->ours;
    instance_make(&out->instance, &r, true);
    must(instance_plan(&out->instance, &ours->plan, &r.options, &error), &error);
    ours->workspace = allocate((int64_t)tk_plan_workspace(&ours->plan));
    instance_run(&out->instance, &ours->plan, ours->workspace); /* it exits on a bad index */
    const timed_call timed = instance_to_time(&out->instance, &r.options, cold);
    must(rotation_make(&turns, &timed, &ours->plan, &error), &error);
    ours->turns = &turns;

    out->limit = limit_of(timed.op, &ours->plan, r.in_place, turns.count, out->threads);
    out->limit.only_libc = own_value(v, "libc");
    limit_prepare(&out->limit, !cold);
    out->arithmetic = arithmetic_of(&ours->plan, out->threads);
    subject subjects[] = {
        {contender_call, ours}, {limit_call, &out->limit}, {arithmetic_call, &out->arithmetic}};
    measure(subjects, 2 + multiplies(out), seconds, 7, !cold);
    out->samples = subjects->count;
    for (int i = 0; i < 2 + multiplies(out); i++)
        out->timings[i] = seconds_of(&subjects[i]);

    limit_free(&out->limit);
    rotation_free(&turns);
    ours->turns = NULL;
    free(ours->workspace);
}

static void bench(const invocation *v)
{
    static job jobs[MAX_JOBS];
    const int count = list_jobs(jobs, v, true);
    const double seconds = seconds_wanted(v, 400);

    const double started = now();
    for (int i = 0; i < count; i++) {
        if (own_value(v, "list")) {
            printf("%s %s: %s\n", jobs[i].op->name, jobs[i].name.chars, jobs[i].settings.chars);
            continue;
        }
        show_progress(text_of("%s %s", jobs[i].op->name, jobs[i].name.chars).chars, i, count,
                      started);
        static result r;
        r.job = &jobs[i];
        time_job(&r, v, seconds);
        show_progress(NULL, 0, 0, 0);

        if (i == 0 && v->json) {
            json_begin("tilekey bench", 1);
            json_array("results");
        } else if (i == 0) {
            printf(
                "tilekey %s on %s\n\"limit\" is our speed as a share of a loop that only moves the "
                "same bytes, timed in turn;\nor of one that only multiplies and adds, where that "
                "is slower.\n",
                tk_version(), tk_cpu_name());
        }
        if (v->json)
            result_as_json(&r);
        else
            print_result(&r, i == 0 || jobs[i].op != jobs[i - 1].op);
        instance_free(&r.instance);
    }
    if (v->json && !own_value(v, "list")) {
        json_close();
        json_close();
    }
}

const command bench_command = {
    .name = "bench",
    .summary = "Time the standard workloads, or your own shape or files, beside the limit.",
    .example = "tilekey bench swiglu_quant --shape 64x11008 --dtype f16 --threads 1",
    .takes = MAYBE_OPERATOR,
    .options =
        (const own_option[]){
            JOB_OPTIONS,
            {"libc", "", "take memcpy and memset as the limit, and no faster loop"},
            {"list", "", "name the cases, and time nothing"},
            {"milliseconds", "N", "how long to time each case (400)"},
            {0},
        },
    .run = bench,
};
