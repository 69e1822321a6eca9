/* A profile as a table. */
#include <math.h>
#include <string.h>

#include "dispatch/profile/profile.h"
#include "kernels/simd/float_state.h"

enum { MOST_SHOWN = 32 };

phrase tk_step_phrase(const line *l)
{
    phrase p;
    snprintf(p.text, sizeof p.text, "%s%s%s", l->like.op->about.name, *l->like.name ? " " : "",
             l->like.name);
    return p;
}

phrase tk_lengths_phrase(const line *l)
{
    phrase p = {""};
    for (int d = 0; d < l->like.rank; d++)
        snprintf(p.text + strlen(p.text), sizeof p.text - strlen(p.text), "%s%" PRId64,
                 d ? "x" : "", l->like.shape[d]);
    snprintf(p.text + strlen(p.text), sizeof p.text - strlen(p.text), "%s%s", *l->format ? " " : "",
             l->like.rank < 0 ? "various" : l->format);
    return p;
}

static phrase split_phrase(const line *l)
{
    phrase p = {"repeated"};
    if (l->like.blocks > 0)
        snprintf(p.text, sizeof p.text, l->like.rank < 0 ? "%s" : "%s %" PRId64, l->split,
                 l->like.blocks);
    return p;
}

/* The lines that took longest are, in the order in which they came. */
static bool is_shown(const tk_profile *profile, const line *l)
{
    int longer = 0;
    for (const line *other = profile->lines; other < profile->lines + profile->line_count; other++)
        longer += other->nanoseconds + other->waiting > l->nanoseconds + l->waiting;
    return l->count > 0 && longer < MOST_SHOWN;
}

typedef struct layout {
    int step, shape, split; /* the widths of those columns */
    int64_t runs;           /* that the counts are divided by: 1 unless all ran the same steps */
} layout;

static layout layout_of(const tk_profile *profile)
{
    layout t = {sizeof "others" - 1, sizeof "shape" - 1, sizeof "split" - 1, profile->runs};
    for (const line *l = profile->lines; l < profile->lines + profile->line_count; l++) {
        if (l->count % profile->runs != 0)
            t.runs = 1;
        if (!is_shown(profile, l))
            continue;
        t.step = (int)max64(t.step, (int64_t)strlen(tk_step_phrase(l).text));
        t.shape = (int)max64(t.shape, (int64_t)strlen(tk_lengths_phrase(l).text));
        t.split = (int)max64(t.split, (int64_t)strlen(split_phrase(l).text));
    }
    return t;
}

static void write_line(tk_profile *profile, int index, layout t, FILE *file)
{
    const line *l = &profile->lines[index];
    tk_profile_line about;
    tk_profile_line_at(profile, index, &about);
    const double limit = fmax(about.memory_nanoseconds, about.arithmetic_nanoseconds);
    fprintf(file, "%-*s  %-*s  %-*s %6" PRId64 " %8.1f %5.1f%% %5.1f%%", t.step,
            tk_step_phrase(l).text, t.shape, tk_lengths_phrase(l).text, t.split,
            split_phrase(l).text, l->count / t.runs, 1e-3 * l->nanoseconds / (double)l->count,
            100 * l->nanoseconds / profile->nanoseconds, 100 * l->waiting / profile->nanoseconds);
    if (limit > 0 && l->nanoseconds > 0)
        fprintf(file, " %4.0f%%", 100 * limit / l->nanoseconds);
    fputc('\n', file);
}

static __attribute__((noinline)) void write_table(tk_profile *profile, FILE *file)
{
    const layout t = layout_of(profile);
    fprintf(file, "%-*s  %-*s  %-*s  calls  us each   time   wait limit\n", t.step, "step", t.shape,
            "shape", t.split, "split");
    double waiting = 0, hidden = 0, hidden_waiting = 0;
    for (int i = 0; i < profile->line_count; i++) {
        const line *l = &profile->lines[i];
        waiting += l->waiting;
        if (is_shown(profile, l)) {
            write_line(profile, i, t, file);
        } else {
            hidden += l->nanoseconds;
            hidden_waiting += l->waiting;
        }
    }
    const double percent = 100 / profile->nanoseconds;
    if (hidden > 0)
        fprintf(file, "%-*s %5.1f%% %5.1f%%\n", t.step + t.shape + t.split + 20, "others",
                hidden * percent, hidden_waiting * percent);
    fprintf(file, "%s: %.3f ms and %" PRId64 " barriers %s, on %d core%s; %.1f%% is waiting.\n",
            profile->modelled ? "Modelled" : "Measured",
            1e-6 * profile->nanoseconds / (double)t.runs, profile->phase_count / t.runs,
            t.runs == profile->runs ? "in a run" : "in all the runs", profile->worker_count,
            profile->worker_count == 1 ? "" : "s", waiting * percent);
}

void tk_profile_write_table(tk_profile *profile, FILE *file)
{
    if (profile->phase_count == 0) {
        fputs("No step has run.\n", file);
        return;
    }
    const float_state saved = float_state_enter();
    write_table(profile, file);
    float_state_leave(saved);
}
