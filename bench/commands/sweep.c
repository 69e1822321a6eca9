/* tilekey sweep */
#include <math.h>
#include <stdio.h>

#include "bench/base/errors.h"
#include "bench/cases/plan_json.h"
#include "bench/cases/workload.h"
#include "bench/measure/race.h"
#include "bench/measure/timeline.h"
#include "bench/measure/timing.h"

enum { FORMAT_VERSION = 1 };

static text shape_of(const race *r)
{
    return shape_text(case_shape(r->turns.copies));
}

static void print_table(const race *r)
{
    printf("\n%s %s%s, %s: the memory limit is %s\n", r->job->op->name, shape_of(r).chars,
           r->job->cold ? " (cold)" : "", r->job->name.chars, time_text(r->limit_seconds).chars);
    printf("  %-14s %-8s %7s %8s %9s  %-21s %s\n", "split", "target", "threads", "tile", "time",
           "95% interval", "against the best");
    for (const entrant *e = r->entrants; e < r->entrants + r->count; e++) {
        const tk_plan *plan = &e->contender.plan;
        printf("%c %-14s %-8s %7d %8s %9s  %-21s %s%s\n", e->is_default ? '*' : ' ',
               tk_plan_split(plan), tk_plan_isa(plan), tk_plan_workers(plan),
               e->tile_bytes ? size_text(e->tile_bytes).chars : "default",
               time_text(e->median).chars,
               text_of("%s to %s", time_text(e->low).chars, time_text(e->high).chars).chars,
               e == r->entrants ? "best"
               : e->tied        ? "tie"
                         : text_of("%+.0f%%", 100 * (e->median / r->entrants->median - 1)).chars,
               !e->is_default           ? ""
               : tk_plan_is_tuned(plan) ? ", the default (tuned)"
                                        : ", the default");
    }
}

static void print_csv(const race *r)
{
    for (const entrant *e = r->entrants; e < r->entrants + r->count; e++) {
        const tk_plan *plan = &e->contender.plan;
        printf("%d,%s,\"%s\",%s,%s,0x%016" PRIx64 ",%s,%d,%s,%s,%d,%" PRId64
               ",%.6g,%.6g,%.6g,%.6g,%d,%d\n",
               FORMAT_VERSION, tk_version(), tk_cpu_name(), r->job->op->name, r->job->name.chars,
               tk_plan_key(plan), shape_of(r).chars, r->job->cold, tk_plan_split(plan),
               tk_plan_isa(plan), tk_plan_workers(plan), e->tile_bytes, e->median, e->low, e->high,
               r->limit_seconds, e->is_default, e->tied);
    }
}

static void race_as_json(const race *r)
{
    const contender *usual = &default_entrant(r)->contender;
    json_object(NULL);
    json_string("case", r->job->name.chars);
    json_string("settings", r->job->settings.chars);
    json_plan(r->turns.copies, &usual->plan);
    json_shape("shape", case_shape(r->turns.copies));
    json_bool("cold", r->job->cold);
    json_integer("threads", r->threads);
    json_real("limit_seconds", r->limit_seconds);
    json_array("candidates");
    for (const entrant *e = r->entrants; e < r->entrants + r->count; e++) {
        json_object(NULL);
        json_string("split", tk_plan_split(&e->contender.plan));
        json_string("split_that_ran", e->contender.ran);
        json_string("isa", tk_plan_isa(&e->contender.plan));
        json_integer("threads", tk_plan_workers(&e->contender.plan));
        json_integer("tile_bytes", e->tile_bytes);
        json_integer("samples", e->samples);
        json_real("seconds", e->median);
        json_real("low", e->low);
        json_real("high", e->high);
        json_bool("default", e->is_default);
        json_bool("tied_with_best", e->tied);
        json_close();
    }
    json_close();
    timeline_as_json(usual);
    json_close();
}

static void start_output(const invocation *v)
{
    if (v->json) {
        json_begin("tilekey sweep", FORMAT_VERSION);
        json_array("results");
    } else if (own_value(v, "csv")) {
        puts("format_version,tilekey,cpu,operator,case,key,shape,cold,split,isa,threads,tile_bytes,"
             "seconds,low,high,"
             "limit_seconds,default,tied_with_best");
    } else {
        printf("tilekey %s on %s\n", tk_version(), tk_cpu_name());
    }
}

static void sweep(const invocation *v)
{
    static job jobs[MAX_JOBS];
    static race r;
    const bool csv = own_value(v, "csv") != NULL;
    if (csv && v->json)
        die_of_usage("--csv and --json are both given, but only one can be printed");
    const int count = list_jobs(jobs, v, false);
    const double seconds = seconds_wanted(v, 40), started = now();
    catch_interrupts();

    double log_sum = 0, worst = 1;
    int done = 0;
    for (; done < count && !interrupted(); done++) {
        show_progress(*jobs[done].shape.chars ? jobs[done].shape.chars : jobs[done].name.chars,
                      done, count, started);
        race_run(&r, &jobs[done], v, seconds, true);
        show_progress(NULL, 0, 0, 0);
        if (done == 0)
            start_output(v);
        (v->json ? race_as_json : csv ? print_csv : print_table)(&r);
        fflush(stdout);
        const double ratio = default_entrant(&r)->median / r.entrants->median;
        log_sum += log(ratio);
        worst = fmax(worst, ratio);
        race_free(&r);
    }

    if (done > 0 && v->json) {
        json_close();
        json_bool("interrupted", interrupted());
        json_close();
    } else if (done > 1 && !csv) {
        printf("\nOver %d cases the default is %.1f%% behind the best on geometric mean, and "
               "%.0f%% at worst.\n",
               done, 100 * (exp(log_sum / done) - 1), 100 * (worst - 1));
    }
    exit_if_interrupted(done, count);
}

const command sweep_command = {
    .name = "sweep",
    .summary = "Rank every split, tile size, thread count and target, and mark the default.",
    .example = "tilekey sweep swiglu_quant --shape 1x4096 --rows 1..4",
    .takes = MAYBE_OPERATOR,
    .options =
        (const own_option[]){
            JOB_OPTIONS,
            {"milliseconds", "N", "how long to time each candidate (40)"},
            {"csv", "", "print CSV"},
            {0},
        },
    .run = sweep,
};
