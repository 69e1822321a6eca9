/* tilekey bench */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "json.h"
#include "limit.h"
#include "rotation.h"
#include "timing.h"
#include "workloads/workload.h"

typedef struct job {
    const tk_operator *op;
    const workload *workload;
    const char *variant;
} job;

enum { MAX_JOBS = 1024 };

static const workload users_own = {"yours", ""};

/* Whether the user has given a shape or a required input, and so a case of their own. */
static bool brings_inputs(const invocation *v)
{
    static request r;
    request_start(&r, v->op);
    apply_settings(&r, v);
    bool given = r.has_shape;
    for (int i = 0; tk_operator_tensor(v->op, i); i++)
        given |= *r.sources[i] && (i == 0 || !tk_operator_tensor(v->op, i)->optional);
    return given;
}

/* Without an operator, each everyday case in its first variant. With one, all its cases in all its
 * variants, unless the user's settings say which variant they want. */
static int list_jobs(job *jobs, const invocation *v)
{
    if (v->op && brings_inputs(v)) {
        jobs[0] = (job){v->op, &users_own, ""};
        return 1;
    }
    const char *only = own_value(v, "case");
    int count = 0;
    const tk_operator *op;
    for (int i = 0; (op = tk_operator_at(i)); i++) {
        if (v->op && v->op != op)
            continue;
        const suite *s = suite_of(op);
        for (const workload *w = s->workloads; w->name; w++) {
            if (only ? !same_name(only, w->name) : w->slow && !v->op)
                continue;
            jobs[count++] = (job){op, w, v->describes_call ? "" : s->variants[0]};
            for (int k = 1; v->op && !v->describes_call && s->variants[k]; k++)
                jobs[count++] = (job){op, w, s->variants[k]};
        }
    }
    if (count == 0)
        die_of_usage("there is no case \"%s\"; --list shows them", only);
    return count;
}

static text settings_of(const job *j)
{
    return text_of("%s%s%s", j->workload->settings, *j->variant ? " " : "", j->variant);
}

typedef struct result {
    const job *job;
    bool cold;
    int threads;
    contender ours;
    limit limit;
    subject timings[2]; /* ours, and the limit's */
} result;

static double bytes_moved(const result *r)
{
    return (double)(r->limit.bytes_read + r->limit.bytes_written);
}

static void print_result(const result *r, bool first_of_operator)
{
    const subject *ours = &r->timings[0];
    if (first_of_operator)
        printf("\n%-22s %-16s %9s %-13s %9s %6s %7s %6s\n", text_of("%s", r->job->op->name).chars,
               text_of("%s, %d thread%s", tk_plan_isa(&r->ours.plan), r->threads,
                       r->threads == 1 ? "" : "s")
                   .chars,
               "key", "split", "time", "spread", "GB/s", "limit");
    /* A call that moves under a few lines is all fixed cost, and has no meaningful limit. */
    const bool tiny = bytes_moved(r) < 4096;
    printf("  %-20s %-16s %9s %-13s %9s %5.0f%% %7.1f %6s  %s\n",
           text_of("%s%s", r->job->workload->name, r->cold ? " (cold)" : "").chars,
           shape_text(main_tensor(r->ours.turns->copies)).chars,
           key_text(r->job->op, &r->ours.plan).chars, r->ours.ran, time_text(ours->median).chars,
           100 * ours->spread, bytes_moved(r) / ours->median * 1e-9,
           tiny ? "-" : text_of("%.0f%%", 100 * r->timings[1].median / ours->median).chars,
           r->job->variant);
    fflush(stdout);
}

static void result_as_json(const result *r)
{
    json_object(NULL);
    json_string("case", r->job->workload->name);
    json_string("settings", settings_of(r->job).chars);
    json_plan(r->ours.turns->copies, &r->ours.plan);
    json_string("split_that_ran", r->ours.ran);
    json_bool("cold", r->cold);
    json_integer("threads", r->threads);
    json_integer("samples", r->timings[0].count);
    json_real("seconds", r->timings[0].median);
    json_real("spread", r->timings[0].spread);
    json_real("gb_per_second", bytes_moved(r) / r->timings[0].median * 1e-9);
    json_string("limit_method", limit_method(&r->limit));
    json_real("limit_seconds", r->timings[1].median);
    json_real("limit_spread", r->timings[1].spread);
    json_real("share_of_limit", r->timings[1].median / r->timings[0].median);
    json_close();
}

static void time_job(result *out, rotation *turns, const invocation *v, double seconds)
{
    static request r;
    request_start(&r, out->job->op);
    request_set_all(&r, settings_of(out->job).chars);
    apply_settings(&r, v);
    out->cold = own_value(v, "cold") || (out->job->workload->cold && !own_value(v, "warm"));
    out->threads = r.options.threads ? r.options.threads : tk_default_threads();

    tk_error error;
    rotation_make(turns, &r, out->cold);
    must(contender_plan(&out->ours, turns, &r.options, &error), &error);
    out->limit = (limit){
        .bytes_read = tk_plan_bytes_read(&out->ours.plan),
        .bytes_written = tk_plan_bytes_written(&out->ours.plan),
        .in_place = r.in_place,
        .copies = turns->count,
        .threads = out->threads,
    };
    limit_prepare(&out->limit, !out->cold);
    out->timings[0] = (subject){contender_call, &out->ours};
    out->timings[1] = (subject){limit_call, &out->limit};
    measure(out->timings, 2, seconds, 7, !out->cold);
    limit_free(&out->limit);
    free(out->ours.workspace);
}

static void bench(const invocation *v)
{
    static job jobs[MAX_JOBS];
    const int count = list_jobs(jobs, v);
    const char *given = own_value(v, "milliseconds");
    const double seconds =
        1e-3 * (double)(given ? parse_integer(given, 1, 600000, "milliseconds") : 400);

    const double started = now();
    for (int i = 0; i < count; i++) {
        if (own_value(v, "list")) {
            printf("%s %s: %s\n", jobs[i].op->name, jobs[i].workload->name,
                   settings_of(&jobs[i]).chars);
            continue;
        }
        show_progress(text_of("%s %s", jobs[i].op->name, jobs[i].workload->name).chars, i, count,
                      started);
        static result r;
        static rotation turns;
        r.job = &jobs[i];
        time_job(&r, &turns, v, seconds);
        show_progress(NULL, 0, 0, 0);

        if (i == 0 && v->json) {
            json_begin("tilekey bench", 1);
            json_array("results");
        } else if (i == 0) {
            printf(
                "tilekey %s on %s\n\"limit\" is our speed as a share of a loop that only moves the "
                "same bytes, timed in turn.\n",
                tk_version(), tk_cpu_name());
        }
        if (v->json)
            result_as_json(&r);
        else
            print_result(&r, i == 0 || jobs[i].op != jobs[i - 1].op);
        rotation_free(&turns);
    }
    if (v->json && !own_value(v, "list")) {
        json_close();
        json_close();
    }
}

const command bench_command = {
    .name = "bench",
    .summary = "Time the standard workloads, or your own shape or files, beside the memory limit.",
    .example = "tilekey bench swiglu_quant --shape 64x11008 --dtype f16 --threads 1",
    .takes = MAYBE_OPERATOR,
    .options =
        (const own_option[]){
            {"case", "NAME", "only the standard case of this name"},
            {"list", "", "name the cases, and time nothing"},
            {"cold", "", "rotate through several times the last-level cache"},
            {"warm", "", "reuse one set of buffers"},
            {"milliseconds", "N", "how long to time each case (400)"},
            {0},
        },
    .run = bench,
};
