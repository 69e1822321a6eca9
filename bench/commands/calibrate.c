/* tilekey calibrate */
#include <math.h>
#include <stdio.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"
#include "bench/base/parse.h"
#include "bench/cases/instance.h"
#include "bench/cases/jobs.h"
#include "bench/cases/workload.h"
#include "bench/io/json.h"
#include "bench/measure/fit.h"
#include "bench/measure/limit.h"
#include "bench/measure/timing.h"
#include "dispatch/machine/machine.h"
#include "dispatch/tuning/tuning.h"

enum { MAX_PROBES = 256, MAX_CALLS = 1024, LEVELS = 4 };

/* Everything is sampled in turn, so that a slow spell of the machine falls on all costs alike. */
typedef struct calibration {
    int probe_count, call_count;
    instance probes[MAX_PROBES];
    rotation turns[MAX_PROBES];
    contender contenders[MAX_CALLS];
    observation seen[MAX_CALLS];
    limit readers[LEVELS]; /* in the order of the bandwidths */
    subject subjects[LEVELS + MAX_CALLS];
} calibration;

static void add_readers(calibration *c)
{
    const int64_t l2 = tk_cache_bytes(2), l3 = tk_cache_bytes(3),
                  beyond = min64(4 * l3, INT64_C(1) << 30);
    const int64_t bytes[LEVELS] = {l2 / 2, min64(8 * l2, l3 / 2), beyond, beyond};
    for (int i = 0; i < LEVELS; i++) {
        c->readers[i] =
            (limit){bytes[i], .copies = 1, .threads = i == LEVELS - 1 ? tk_default_threads() : 1};
        limit_prepare(&c->readers[i], true);
        c->subjects[i] = (subject){limit_call, &c->readers[i]};
    }
}

/* A split that is far slower than the default is never chosen, and would only take time. */
static void add_call(calibration *c, instance *in, tk_options options, double usual_nanoseconds)
{
    contender *entry = &c->contenders[c->call_count];
    if (c->call_count == MAX_CALLS || instance_plan(in, &entry->plan, &options, NULL) != TK_OK ||
        tk_plan_blocks(&entry->plan) != options.blocks ||
        tk_plan_nanoseconds(&entry->plan, false) > 3 * usual_nanoseconds + 20000)
        return;
    entry->turns = &c->turns[in - c->probes];
    entry->workspace = allocate((int64_t)tk_plan_workspace(&entry->plan));
    c->subjects[LEVELS + c->call_count] = (subject){contender_call, entry};
    c->seen[c->call_count++] = (observation){in->op, in->args, options};
}

/* Each split, on one thread and on all. A call that takes long has only its default split. */
static void add_probe(calibration *c, const tk_operator *op, const char *settings)
{
    static request r;
    request_start(&r, op);
    request_set_all(&r, settings);
    r.options.blocks = 1;
    instance *in = &c->probes[c->probe_count];
    instance_make(in, &r, true);
    tk_plan usual;
    tk_error error;
    must(instance_plan(in, &usual, &r.options, &error), &error);
    const timed_call timed = instance_to_time(in, &r.options, false);
    must(rotation_make(&c->turns[c->probe_count++], &timed, &usual, &error), &error);

    const double nanoseconds = tk_plan_nanoseconds(&usual, false);
    for (int i = 0; tk_operator_split(op, i); i++) {
        r.options.split = tk_operator_split(op, i)->name;
        if (nanoseconds > 2e6 && r.options.split != tk_plan_split(&usual))
            continue;
        r.options.blocks = 1;
        add_call(c, in, r.options, nanoseconds);
        r.options.blocks = tk_default_threads();
        if (r.options.blocks > 1)
            add_call(c, in, r.options, nanoseconds);
    }
}

static costs costs_from(calibration *c)
{
    costs found = tk_machine()->costs;
    for (int i = 0; i < LEVELS; i++)
        *cost_at(&found, i) =
            (double)c->readers[i].bytes_read / seconds_of(&c->subjects[i]).median * 1e-9;
    for (int i = 0; i < c->call_count; i++)
        c->seen[i].nanoseconds = 1e9 * seconds_of(&c->subjects[LEVELS + i]).median;
    fit_costs(&found, c->seen, c->call_count);
    return found;
}

static void report(const calibration *c, costs found, const char *path, bool json)
{
    int near = 0, stalled = 0;
    for (int i = 0; i < c->call_count; i++) {
        const subject *s = &c->subjects[LEVELS + i];
        near += fabs(modelled_over_measured(&c->seen[i], &found) - 1) <= 0.25;
        stalled += 5 * stalls_of(s) > s->count;
    }
    if (10 * stalled > c->call_count)
        caution("%d of %d calls often stalled; calibrate again when the machine is quiet", stalled,
                c->call_count);
    if (json) {
        json_begin("tilekey calibrate", 1);
        json_object("costs");
        for (int i = 0; i < COST_COUNT; i++)
            json_real(tk_cost_names[i], *cost_at(&found, i));
        json_close();
        json_integer("calls", c->call_count);
        json_integer("within_25_percent", near);
        json_close();
        return;
    }
    printf(
        "One core reads %.0f GB/s from L2, %.0f from L3 and %.0f from memory; all %d read %.0f.\n",
        found.bandwidth.l2, found.bandwidth.l3, found.bandwidth.memory, tk_default_threads(),
        found.bandwidth.socket);
    if (tk_default_threads() > 1)
        printf("Waking the threads takes %s, and a barrier %s.\n",
               time_text(found.launch * 1e-9).chars, time_text(found.barrier * 1e-9).chars);
    printf("The model is now within 25%% for %d of the %d calls that it was fitted to.\n\n"
           "Saved. To use it, set TILEKEY_TUNING=%s\n",
           near, c->call_count, path);
}

static void calibrate(const invocation *v)
{
    static calibration c;
    const char *path = own_value(v, "out") ? own_value(v, "out") : "tilekey.tuning";
    const char *given = own_value(v, "seconds");
    const double seconds = (double)(given ? parse_integer(given, 0, 3600, "seconds") : 30);
    tk_error error;
    must(tk_load_tuning(NULL, &error), &error);
    must(tk_save_tuning(path, NULL, 0, &error), &error); /* fails now, not after the timing */

    show_progress("calibrating", 0, 1, 0);
    add_readers(&c);
    for (int i = 0; tk_operator_at(i); i++)
        for (const char *const *p = suite_of(tk_operator_at(i))->probes;
             *p && c.probe_count < MAX_PROBES; p++)
            add_probe(&c, tk_operator_at(i), *p);
    measure(c.subjects, LEVELS + c.call_count, seconds, 1, true);
    const costs found = costs_from(&c);
    show_progress(NULL, 0, 0, 0);
    must(tk_save_costs(path, &found, &error), &error);
    report(&c, found, path, v->json);
}

const command calibrate_command = {
    .name = "calibrate",
    .summary = "Measure this machine's costs, and save them in a file for the planner.",
    .example = "tilekey calibrate --out tilekey.tuning",
    .takes = NO_OPERATOR,
    .options =
        (const own_option[]){
            {"seconds", "N", "how long to time for (30)"},
            {"out", "FILE", "the tuning file to make or add to (tilekey.tuning)"},
            {0},
        },
    .run = calibrate,
};
