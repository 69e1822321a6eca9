/* tilekey tune */
#include <stdio.h>

#include "bench/base/errors.h"
#include "bench/cases/axes.h"
#include "bench/cases/plan_json.h"
#include "bench/measure/swept.h"
#include "bench/measure/timing.h"
#include "dispatch/tuning/tuning.h"

static void report(swept *s, const candidate *kept, bool json)
{
    const tk_plan *chosen = &kept->contender.plan;
    const double gain = kept->is_default ? 1 : default_candidate(&s->race)->ratio.median;
    if (json) {
        json_object(NULL);
        json_plan(&s->instance, chosen);
        json_bool("default", kept->is_default);
        json_real("gain", gain);
        json_close();
        return;
    }
    printf("%-21s %-16s %-14s %d block%-2s %s\n", s->job->op->name,
           shape_text(case_shape(&s->instance)).chars, tk_plan_split(chosen),
           tk_plan_blocks(chosen), tk_plan_blocks(chosen) == 1 ? "" : "s",
           kept->is_default ? "the default"
                            : text_of("%.2f times as fast as the default", gain).chars);
    fflush(stdout);
}

static void tune(const invocation *v)
{
    static job jobs[MAX_JOBS];
    static swept s;
    const char *path = own_value(v, "out") ? own_value(v, "out") : "tilekey.tuning";
    tk_error error;
    must(tk_forget_choices(&error), &error); /* the rival is the planner's own choice */
    const int count = list_jobs(jobs, v, false);
    const double seconds = seconds_wanted(v, 150), started = now();
    must(tk_save_tuning(path, NULL, 0, &error), &error); /* fails now, not after the timing */
    catch_interrupts();
    if (v->json) {
        json_begin("tilekey tune", 1);
        json_array("results");
    }

    int done = 0;
    for (; done < count && !interrupted(); done++) {
        show_progress(jobs[done].op->name, done, count, started);
        sweep_job(&s, &jobs[done], v, seconds, true);
        /* A lead within the noise is not worth remembering. */
        const candidate *usual = default_candidate(&s.race);
        const candidate *kept = usual->ratio.low > 1.01 ? s.race.candidates : usual;
        must(tk_save_tuning(path, &kept->contender.plan, 1, &error), &error);
        report(&s, kept, v->json);
        swept_free(&s);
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
            AXIS_OPTIONS,
            {"milliseconds", "N", "the longest to time each candidate (150)"},
            {"out", "FILE", "the tuning file to make or add to (tilekey.tuning)"},
            {0},
        },
    .run = tune,
};
