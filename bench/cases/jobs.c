#include "bench/cases/jobs.h"

#include <string.h>

#include "bench/base/errors.h"
#include "bench/base/parse.h"
#include "bench/cases/instance.h"
#include "bench/cases/workload.h"
#include "bench/io/shape_list.h"

static request scratch;

void job_request(request *r, const job *j, const invocation *v)
{
    request_start(r, j->op);
    request_set_all(r, j->settings.chars);
    apply_settings(r, v);
    if (*j->shape.chars)
        request_set(r, "shape", j->shape.chars);
}

double seconds_wanted(const invocation *v, int default_milliseconds)
{
    const char *given = own_value(v, "milliseconds");
    return 1e-3 *
           (double)(given ? parse_integer(given, 1, 600000, "milliseconds") : default_milliseconds);
}

/* Whether the user has given a shape or a required input, and so a case of their own. */
static bool brings_inputs(const invocation *v)
{
    job_request(&scratch, &(const job){v->op}, v);
    bool given = scratch.has_shape;
    for (int i = 0; tk_operator_tensor(v->op, i); i++)
        given |= *scratch.sources[i] && (i == 0 || !tk_operator_tensor(v->op, i)->optional);
    return given;
}

/* The shape that a range varies: the user's, or else that of the first standard case. */
static tk_tensor base_shape(const invocation *v)
{
    job_request(
        &scratch,
        &(const job){v->op, .settings = text_of("%s", suite_of(v->op)->workloads->settings)}, v);
    return scratch.shape.rank > 0 ? scratch.shape : (tk_tensor){.rank = 1, .shape = {1}};
}

int list_shapes(job *jobs, const invocation *v)
{
    static tk_tensor shapes[MAX_JOBS];
    static int lines[MAX_JOBS];
    const char *path = own_value(v, "shapes"), *rows = own_value(v, "rows"),
               *columns = own_value(v, "columns");
    if (!path && !rows && !columns)
        return 0;
    if (!v->op || (path && (rows || columns)))
        die_of_usage("--shapes, or else --rows and --columns, need an operator and go alone");
    const int count = path ? read_shapes(shapes, lines, MAX_JOBS, path)
                           : vary_shape(shapes, base_shape(v), rows, columns);
    for (int i = 0; i < count; i++)
        jobs[i] = (job){v->op,
                        {"yours"},
                        .variant = "",
                        .shape = shape_text(&shapes[i]),
                        .line = path ? lines[i] : 0};
    return count;
}

static int list_standard(job *jobs, const invocation *v, bool every_variant)
{
    const char *only = own_value(v, "case");
    int count = 0;
    const tk_operator *op;
    for (int i = 0; (op = tk_operator_at(i)); i++) {
        const suite *s = suite_of(op);
        for (const workload *w = s->workloads; w->name && (!v->op || v->op == op); w++) {
            if (only ? !same_name(only, w->name) : w->slow && !every_variant)
                continue;
            const char *const *variants = w->variants ? w->variants : s->variants;
            for (int k = 0; k == 0 || (every_variant && !v->describes_call && variants[k]); k++) {
                const char *variant = v->describes_call ? "" : variants[k];
                jobs[count++] = (job){op, text_of("%s", w->name),
                                      text_of("%s%s%s", w->settings, *variant ? " " : "", variant),
                                      variant, .cold = w->cold};
            }
        }
    }
    if (count == 0)
        die_of_usage("there is no case \"%s\"; tilekey bench --list shows them", only);
    return count;
}

int list_jobs(job *jobs, const invocation *v, bool every_variant)
{
    int count = list_shapes(jobs, v);
    if (count == 0 && v->op && brings_inputs(v))
        jobs[count++] = (job){v->op, {"yours"}, .variant = ""};
    if (count == 0)
        count = list_standard(jobs, v, every_variant && v->op);
    for (int i = 0; i < count; i++) {
        jobs[i].cold = own_value(v, "cold") || (jobs[i].cold && !own_value(v, "warm"));
        instance checked; /* a bad one is reported before any is timed */
        job_request(&scratch, &jobs[i], v);
        static text place;
        place =
            text_of("%.160s: line %d", jobs[i].line ? own_value(v, "shapes") : "", jobs[i].line);
        error_context = jobs[i].line ? place.chars : NULL;
        instance_make(&checked, &scratch, false);
        error_context = NULL;
    }
    return count;
}
