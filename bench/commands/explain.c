/* tilekey explain */
#include <stdio.h>

#include "bench/base/errors.h"
#include "bench/cases/axes.h"
#include "bench/cases/jobs.h"
#include "bench/cases/plan_json.h"

static int32_t field_value(const tk_plan *plan, const tk_key_field *field)
{
    return (int32_t)(tk_plan_key(plan) >> field->shift & ((UINT64_C(1) << field->bits) - 1));
}

/* Neighbouring blocks with equal shares go on one line. */
static void print_shares(const tk_plan *plan)
{
    int64_t start, end, first, next_end;
    const char *units;
    for (int block = 0, last; (units = tk_plan_share(plan, block, &start, &end));
         block = last + 1) {
        const int64_t each = end - start;
        for (last = block;
             tk_plan_share(plan, last + 1, &first, &next_end) && next_end - first == each; last++)
            end = next_end;
        printf("  block %-12s %" PRId64 " %s%s, from %" PRId64 " up to %" PRId64 "\n",
               (last > block ? text_of("%d..%d", block, last) : text_of("%d", block)).chars, each,
               units, last > block ? " each" : "", start, end);
    }
}

/* The first block's share is the largest. Bytes are modelled as spread evenly over the units. */
static void print_balance(const tk_plan *plan)
{
    int64_t first, largest, units;
    tk_plan_share(plan, 0, &first, &largest);
    tk_plan_share(plan, tk_plan_blocks(plan) - 1, &first, &units);
    if (tk_plan_blocks(plan) == 1)
        return;
    const double share = (double)largest / (double)units;
    const double bytes = (double)(tk_plan_bytes_read(plan) + tk_plan_bytes_written(plan));
    printf("  the largest share is %.1f%% over the mean, and moves about %s\n",
           100 * (share * tk_plan_blocks(plan) - 1), size_text((int64_t)(share * bytes)).chars);
}

static void print_plan(const instance *in, const tk_plan *plan, const char *why)
{
    printf("%s on %s\n", in->op->name, tk_plan_isa(plan));
    for (int i = 0; i < in->tensor_count; i++)
        if (in->tensors[i].dtype)
            printf("  %-18s %s [%s]\n", tk_operator_tensor(in->op, i)->name,
                   tk_dtype_about(in->tensors[i].dtype)->name, shape_text(&in->tensors[i]).chars);

    printf("\nkey 0x%016" PRIx64 "\n", tk_plan_key(plan));
    const tk_key_field *field;
    for (int i = 0; (field = tk_operator_key_field(in->op, i)); i++)
        printf("  %-18s %d: %s\n", field->name, field_value(plan, field),
               tk_plan_key_field(plan, i));
    printf("  %-18s %s\n\ntiling\n", "split", tk_plan_split(plan));
    int64_t value;
    const char *name;
    for (int i = 0; (name = tk_plan_tiling(plan, i, &value)); i++)
        printf("  %-18s %" PRId64 "\n", name, value);

    printf("\nphases %d, blocks %d, workers %d; reads %s, writes %s, workspace %s\n",
           tk_plan_phases(plan), tk_plan_blocks(plan), tk_plan_workers(plan),
           size_text(tk_plan_bytes_read(plan)).chars, size_text(tk_plan_bytes_written(plan)).chars,
           size_text((int64_t)tk_plan_workspace(plan)).chars);
    print_shares(plan);
    print_balance(plan);

    printf("\nsplits, with times that are modelled and not measured, for a memory of %.4g GB/s\n",
           modelled_bandwidth(plan) * 1e-9);
    tk_candidate c;
    for (int i = 0; tk_plan_candidate(plan, i, &c); i++)
        printf("%c %-14s %-22s %s\n", c.split == tk_plan_split(plan) ? '*' : ' ', c.split,
               c.applies ? text_of("%s, %d block%s", time_text(c.nanoseconds * 1e-9).chars,
                                   c.blocks, c.blocks == 1 ? "" : "s")
                               .chars
                         : "does not apply",
               c.reason);
    printf("\n%s\n", why);
}

static void choices_as_json(const tk_plan *plan)
{
    json_array("shares");
    int64_t first, end;
    const char *units;
    for (int block = 0; (units = tk_plan_share(plan, block, &first, &end)); block++) {
        json_object(NULL);
        json_string("units", units);
        json_integer("first", first);
        json_integer("end", end);
        json_close();
    }
    json_close();
    json_array("candidates");
    tk_candidate c;
    for (int i = 0; tk_plan_candidate(plan, i, &c); i++) {
        json_object(NULL);
        json_string("split", c.split);
        json_bool("applies", c.applies);
        json_integer("blocks", c.blocks);
        json_real("modelled_seconds", c.nanoseconds * 1e-9);
        json_string("reason", c.reason);
        json_close();
    }
    json_close();
}

static void plan_as_json(instance *in, const tk_plan *plan, const char *why, bool cold)
{
    json_plan(in, plan);
    json_case_shape(in);
    json_real("modelled_seconds", 1e-9 * tk_plan_nanoseconds(plan, cold));
    json_real("modelled_bandwidth", modelled_bandwidth(plan));
    json_object("key_fields");
    const tk_key_field *field;
    for (int i = 0; (field = tk_operator_key_field(in->op, i)); i++)
        json_string(field->name, tk_plan_key_field(plan, i));
    json_close();
    json_object("tiling");
    int64_t value;
    const char *name;
    for (int i = 0; (name = tk_plan_tiling(plan, i, &value)); i++)
        json_integer(name, value);
    json_close();
    choices_as_json(plan);
    json_bool("tuned", tk_plan_is_tuned(plan));
    json_string("why", why);
}

static void print_row(instance *in, const tk_plan *plan, int cores, bool cold, bool first)
{
    const double seconds = 1e-9 * tk_plan_nanoseconds(plan, cold);
    if (first)
        printf("%s on %s, %s, with a memory of %.4g GB/s. Times and rates are modelled.\n\n"
               "%-24s %5s  %-13s %6s %9s %7s\n",
               in->op->name, tk_plan_isa(plan), cold ? "cold" : "in whatever cache holds it",
               modelled_bandwidth(plan) * 1e-9, "shape", "cores", "split", "blocks", "time",
               "GB/s");
    printf("%-24s %5d  %-13s %6d %9s %7.1f\n", shape_text(case_shape(in)).chars, cores,
           tk_plan_split(plan), tk_plan_blocks(plan), time_text(seconds).chars,
           (double)(tk_plan_bytes_read(plan) + tk_plan_bytes_written(plan)) / seconds * 1e-9);
}

/* One call in full, or a line for each of several. */
static void explain_one(const request *r, const invocation *v, bool several, bool first)
{
    const bool cold = own_value(v, "cold") != NULL;
    const int cores = r->options.threads ? r->options.threads : tk_default_threads();
    instance in;
    instance_make(&in, r, false);
    tk_plan plan;
    tk_error error;
    must(instance_plan(&in, &plan, &r->options, &error), &error);
    char why[512];
    tk_plan_why(&plan, why, sizeof why);
    if (!v->json) {
        if (several)
            print_row(&in, &plan, cores, cold, first);
        else
            print_plan(&in, &plan, why);
        return;
    }
    if (first)
        json_begin("tilekey explain", 1);
    if (first && several)
        json_array("results");
    if (several)
        json_object(NULL);
    json_integer("cores", cores);
    plan_as_json(&in, &plan, why, cold);
    json_close();
}

static void explain(const invocation *v)
{
    static job jobs[MAX_JOBS];
    static request r;
    const int listed = list_shapes(jobs, v), shapes = (int)max64(1, listed);
    if (listed == 0)
        jobs[0] = (job){v->op};
    const numbers cores = numbers_given(v, "cores", TK_MAX_THREADS, true);
    const bool several = listed > 0 || cores.count > 1;
    for (int i = 0; i < shapes; i++) {
        for (int k = 0; k == 0 || k < cores.count; k++) {
            job_request(&r, &jobs[i], v);
            if (cores.count > 0)
                r.options.threads = (int32_t)cores.values[k];
            if (own_value(v, "isa"))
                r.target = built_target(own_value(v, "isa"));
            explain_one(&r, v, several, i + k == 0);
        }
    }
    if (v->json && several) {
        json_close();
        json_close();
    }
}

const command explain_command = {
    .name = "explain",
    .summary = "Show a call's key, its tiling, each block's share, and why that split was chosen.",
    .example = "tilekey explain swiglu_quant --shape 4x14336 --cores 16 --l2 2M",
    .takes = ONE_OPERATOR,
    .options =
        (const own_option[]){
            SHAPE_OPTIONS,
            {"cores", "1..64,96", "plan for each of these; a range doubles"},
            {"isa", "TARGET", "any in this build, whether the CPU runs it or not"},
            {"cold", "", "model a call whose data is in no cache"},
            {0},
        },
    .run = explain,
};
