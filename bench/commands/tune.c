/* tilekey tune */
#include <stdio.h>

#include "bench/base/errors.h"
#include "bench/cases/plan_json.h"
#include "bench/cases/workload.h"
#include "bench/measure/race.h"
#include "bench/measure/timing.h"

static void report(const race *r, const entrant *kept, bool json)
{
    const tk_plan *plan = &kept->contender.plan;
    const double gain = default_entrant(r)->median / kept->median;
    if (json) {
        json_object(NULL);
        json_plan(r->turns.copies, plan);
        json_bool("default", kept->is_default);
        json_real("gain", gain);
        json_close();
        return;
    }
    printf("%-21s %-16s %-14s %d block%-2s %s\n", r->job->op->name,
           shape_text(case_shape(r->turns.copies)).chars, tk_plan_split(plan), tk_plan_blocks(plan),
           tk_plan_blocks(plan) == 1 ? "" : "s",
           kept->is_default ? "the default"
                            : text_of("%.2f times as fast as the default", gain).chars);
    fflush(stdout);
}

static void tune(const invocation *v)
{
    static job jobs[MAX_JOBS];
    static race r;
    const char *path = own_value(v, "out") ? own_value(v, "out") : "tilekey.tuning";
    tk_error error;
    must(tk_load_tuning(NULL, &error), &error); /* the rival is the planner's own choice */
    const int count = list_jobs(jobs, v, false);
    const double seconds = seconds_wanted(v, 60), started = now();
    must(tk_save_tuning(path, NULL, 0, &error), &error); /* fails now, not after the timing */
    catch_interrupts();
    if (v->json) {
        json_begin("tilekey tune", 1);
        json_array("results");
    }

    int done = 0;
    for (; done < count && !interrupted(); done++) {
        show_progress(jobs[done].op->name, done, count, started);
        race_run(&r, &jobs[done], v, seconds, false);
        show_progress(NULL, 0, 0, 0);
        /* A lead within the noise is not worth remembering. */
        const entrant *kept = default_entrant(&r)->tied ? default_entrant(&r) : r.entrants;
        must(tk_save_tuning(path, &kept->contender.plan, 1, &error), &error);
        report(&r, kept, v->json);
        race_free(&r);
    }
    if (v->json) {
        json_close();
        json_close();
    } else {
        printf("\nSaved. To use it, set TILEKEY_TUNING=%s\n", path);
    }
    exit_if_interrupted(done, count);
}

const command tune_command = {
    .name = "tune",
    .summary = "Sweep, and save the winners in a file for the planner.",
    .example = "tilekey tune swiglu_quant --shape 1x11008 --rows 1..4 --out tilekey.tuning",
    .takes = MAYBE_OPERATOR,
    .options =
        (const own_option[]){
            JOB_OPTIONS,
            {"milliseconds", "N", "how long to time each candidate (60)"},
            {"out", "FILE", "the tuning file to make or add to (tilekey.tuning)"},
            {0},
        },
    .run = tune,
};
