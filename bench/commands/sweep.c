/* tilekey sweep */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/base/errors.h"
#include "bench/cases/axes.h"
#include "bench/cases/plan_json.h"
#include "bench/measure/swept.h"
#include "bench/measure/timeline.h"
#include "bench/measure/timing.h"

enum { FORMAT_VERSION = 1, MOST_MODELLED_CORES = 256 };

#define EACH_CANDIDATE(c, r) \
    for (const candidate *c = (r)->candidates; (c) < (r)->candidates + (r)->count; (c)++)

static double modelled_seconds(const swept *s, const candidate *c)
{
    return 1e-9 * tk_plan_nanoseconds(&c->contender.plan, s->job->cold);
}

static double load_average(void)
{
    double load;
    return getloadavg(&load, 1) == 1 ? load : NAN;
}

static text bounds_text(const contender *c)
{
    text all = {""};
    for (int i = 0; i < c->bound_count; i++)
        all = text_of("%s%s%" PRId64, all.chars, i ? " " : "", c->bounds[i]);
    return all;
}

/* ---- The table ---- */

static text verdict_of(const race *r, const candidate *c)
{
    const text rank = c == r->candidates ? text_of("best")
                      : c->tied          ? text_of("tie")
                      : c->ranked        ? text_of("%+.0f%%", 100 * (c->ratio.median - 1))
                                         : text_of("%+.0f%% to %+.0f%%", 100 * (c->ratio.low - 1),
                                                   100 * (c->ratio.high - 1));
    return text_of("%s%s%s%s%s", rank.chars, c->unsure ? ", unsure" : "",
                   !c->is_default                         ? ""
                   : tk_plan_is_tuned(&c->contender.plan) ? ", the default (tuned)"
                                                          : ", the default",
                   c->contender.bound_count ? ", your shares " : "",
                   bounds_text(&c->contender).chars);
}

static void print_table(swept *s)
{
    printf("\n%s %s%s, %s: the memory limit is %s\n", s->job->op->name,
           shape_text(case_shape(&s->instance)).chars, s->job->cold ? " (cold)" : "",
           s->job->name.chars, time_text(s->memory_seconds).chars);
    printf("  %-13s %-11s %-9s %7s %8s %8s  %-19s %s\n", "split", "target", "blocks", "tile",
           "model", "time", "95% interval", "against the best");
    EACH_CANDIDATE(c, &s->race)
    {
        const tk_plan *plan = &c->contender.plan;
        const bool fixed = c->options.schedule == TK_SCHEDULE_FIXED && tk_plan_workers(plan) > 1;
        printf(
            "%c %-13s %-11s %-9s %7s %8s %8s  %-19s %s\n", c->is_default ? '*' : ' ',
            tk_plan_split(plan), tk_plan_isa(plan),
            text_of("%d%s", tk_plan_blocks(plan), fixed ? " fixed" : "").chars,
            c->options.tile_bytes ? size_text(c->options.tile_bytes).chars : "default",
            time_text(modelled_seconds(s, c)).chars, time_text(c->seconds.median).chars,
            text_of("%s to %s", time_text(c->seconds.low).chars, time_text(c->seconds.high).chars)
                .chars,
            verdict_of(&s->race, c).chars);
    }
}

/* ---- CSV ---- */

/* A spreadsheet would take some text for a formula. */
static void print_text_cell(const char *chars)
{
    printf("\"%s", *chars && strchr("=+-@\t\r", *chars) ? "'" : "");
    for (; *chars; chars++)
        printf(*chars == '"' ? "\"%c" : "%c", *chars);
    printf("\",");
}

#define CSV_HEADING                                                                         \
    "format_version,tilekey,cpu,operator,case,key,shape,cold,split,isa,threads,tile_bytes," \
    "seconds,low,high,limit_seconds,default,tied_with_best,blocks,schedule,bounds,ratio,"   \
    "ratio_low,ratio_high,unsure,stalls,modelled_seconds,date,load"

static void print_csv(swept *s)
{
    EACH_CANDIDATE(c, &s->race)
    {
        const tk_plan *plan = &c->contender.plan;
        printf("%d,%s,", FORMAT_VERSION, tk_version());
        print_text_cell(tk_cpu_name());
        printf("%s,%s,0x%016" PRIx64 ",%s,%d,%s,%s,%d,%" PRId64 ",", s->job->op->name,
               s->job->name.chars, tk_plan_key(plan), shape_text(case_shape(&s->instance)).chars,
               s->job->cold, tk_plan_split(plan), tk_plan_isa(plan), tk_plan_workers(plan),
               c->options.tile_bytes);
        printf("%.6g,%.6g,%.6g,%.6g,%d,%d,", c->seconds.median, c->seconds.low, c->seconds.high,
               s->memory_seconds, c->is_default, c->tied);
        printf("%d,%s,%s,%.4g,%.4g,%.4g,%d,%d,%.6g,%s,%.2f\n", tk_plan_blocks(plan), schedule_of(c),
               bounds_text(&c->contender).chars, c->ratio.median, c->ratio.low, c->ratio.high,
               c->unsure, stalls_of(&c->timing), modelled_seconds(s, c), date_text().chars,
               load_average());
    }
}

/* ---- JSON ---- */

static void candidate_as_json(const swept *s, const candidate *c)
{
    const tk_plan *plan = &c->contender.plan;
    json_object(NULL);
    json_string("split", tk_plan_split(plan));
    json_string("split_that_ran", c->contender.ran);
    json_string("isa", tk_plan_isa(plan));
    json_integer("threads", tk_plan_workers(plan));
    json_integer("blocks", tk_plan_blocks(plan));
    json_integer("tile_bytes", c->options.tile_bytes);
    json_string("schedule", schedule_of(c));
    if (c->contender.bound_count)
        json_integers("bounds", c->contender.bounds, c->contender.bound_count);
    json_real("modelled_seconds", modelled_seconds(s, c));
    json_integer("samples", c->timing.count);
    json_real("seconds", c->seconds.median);
    json_real("low", c->seconds.low);
    json_real("high", c->seconds.high);
    json_real("ratio", c->ratio.median);
    json_real("ratio_low", c->ratio.low);
    json_real("ratio_high", c->ratio.high);
    json_bool("default", c->is_default);
    json_bool("tied_with_best", c->tied);
    json_bool("unsure", c->unsure);
    json_integer("stalls", stalls_of(&c->timing));
    for (int i = 0; i < COUNTERS; i++)
        json_real(counter_names[i], events_of(c, i));
    json_reals("raw_seconds", c->timing.samples, c->timing.count);
    json_close();
}

/* The default plan for each number of cores. */
static void scaling_as_json(swept *s)
{
    tk_options o = s->race.call.options;
    o.blocks = 0;
    json_array("modelled_scaling");
    for (o.threads = 1; o.threads <= MOST_MODELLED_CORES; o.threads *= 2) {
        tk_plan plan;
        if (instance_plan(&s->instance, &plan, &o, NULL) != TK_OK)
            continue;
        json_object(NULL);
        json_integer("cores", o.threads);
        json_string("split", tk_plan_split(&plan));
        json_real("seconds", 1e-9 * tk_plan_nanoseconds(&plan, s->job->cold));
        json_real("bandwidth", modelled_bandwidth(&plan));
        json_close();
    }
    json_close();
}

static void case_as_json(swept *s)
{
    const contender *usual = &default_candidate(&s->race)->contender;
    json_object(NULL);
    json_string("case", s->job->name.chars);
    json_string("settings", s->job->settings.chars);
    json_plan(&s->instance, &usual->plan);
    json_case_shape(&s->instance);
    json_bool("cold", s->job->cold);
    json_integer("threads", s->race.threads);
    json_real("load", load_average());
    json_real("limit_seconds", s->memory_seconds);
    json_limits(&usual->plan, s->memory_seconds, s->arithmetic_seconds);
    json_array("warnings");
    text warning;
    for (int i = 0; race_warning(&s->race, i, warning.chars, sizeof warning.chars); i++)
        json_string(NULL, warning.chars);
    json_close();
    json_array("candidates");
    EACH_CANDIDATE(c, &s->race)
    candidate_as_json(s, c);
    json_close();
    timeline_as_json(usual);
    scaling_as_json(s);
    json_close();
}

/* ---- All the cases ---- */

/* How the default plans have done. */
typedef struct tally {
    int cases, unsure, well_modelled;
    double log_sum, worst;
} tally;

static void add_to_tally(tally *t, const swept *s)
{
    const candidate *usual = default_candidate(&s->race);
    t->cases++;
    t->unsure += usual->unsure;
    t->well_modelled += fabs(modelled_seconds(s, usual) / usual->seconds.median - 1) <= 0.25;
    t->log_sum += log(fmax(1, usual->ratio.median));
    t->worst = fmax(t->worst, usual->ratio.median - 1);
}

static void print_tally(const tally *t)
{
    printf("\nOver %d cases the default is %.1f%% behind the best on geometric mean, and %.0f%% at "
           "worst; %d are unsure.\nThe model's time for it is within 25%% in %d.\n",
           t->cases, 100 * (exp(t->log_sum / t->cases) - 1), 100 * t->worst, t->unsure,
           t->well_modelled);
}

static void start_output(const invocation *v)
{
    if (v->json) {
        json_begin("tilekey sweep", FORMAT_VERSION);
        json_array("results");
    } else if (own_value(v, "csv")) {
        puts(CSV_HEADING);
    } else {
        printf("tilekey %s on %s; %s, load %.2f\n", tk_version(), tk_cpu_name(), date_text().chars,
               load_average());
    }
}

static void sweep(const invocation *v)
{
    static job jobs[MAX_JOBS];
    static swept s;
    const bool csv = own_value(v, "csv") != NULL;
    if (csv && v->json)
        die_of_usage("--csv and --json are both given, but only one can be printed");
    const int count = list_jobs(jobs, v, false);
    const double seconds = seconds_wanted(v, 150), started = now();
    catch_interrupts();

    tally t = {0};
    for (const job *j = jobs; j < jobs + count && !interrupted(); j++) {
        show_progress(*j->shape.chars ? j->shape.chars : j->name.chars, t.cases, count, started);
        sweep_job(&s, j, v, seconds, false);
        if (t.cases == 0)
            start_output(v);
        (v->json ? case_as_json : csv ? print_csv : print_table)(&s);
        fflush(stdout);
        add_to_tally(&t, &s);
        swept_free(&s);
    }

    if (t.cases > 0 && v->json) {
        json_close();
        json_bool("interrupted", interrupted());
        json_close();
    } else if (t.cases > 1 && !csv) {
        print_tally(&t);
    }
    exit_if_interrupted(t.cases, count);
}

const command sweep_command = {
    .name = "sweep",
    .summary = "Rank splits, tile sizes, numbers of blocks and targets, and mark the default.",
    .example = "tilekey sweep swiglu_quant --shape 1x4096 --rows 1..4",
    .takes = MAYBE_OPERATOR,
    .options =
        (const own_option[]){
            JOB_OPTIONS,
            AXIS_OPTIONS,
            MORE_AXIS_OPTIONS,
            {"milliseconds", "N", "the longest to time each candidate (150)"},
            {"csv", "", "print CSV"},
            {0},
        },
    .run = sweep,
};
