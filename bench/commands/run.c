/* tilekey run */
#include <stdio.h>
#include <stdlib.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"
#include "bench/cases/command.h"
#include "bench/cases/instance.h"
#include "bench/cases/plan_json.h"
#include "bench/io/npy.h"
#include "bench/measure/timing.h"

/* Cuts each output to the length that was written. */
static void trim_outputs(instance *in)
{
    for (int i = 0; i < in->tensor_count; i++) {
        const char *length = tk_operator_tensor(in->op, i)->trimmed_by;
        if (length && in->tensors[i].dtype)
            in->tensors[i].shape[0] =
                *(const int64_t *)in->tensors[tensor_named(in->op, length)].data;
    }
}

static void run(const invocation *v)
{
    const char *directory = own_value(v, "out");
    if (!directory || !*directory)
        die_of_usage("run needs --out DIR, for the outputs");
    static request r;
    static instance in;
    request_start(&r, v->op);
    apply_settings(&r, v);
    instance_make(&in, &r, true);

    tk_plan plan;
    tk_error error;
    must(instance_plan(&in, &plan, &r.options, &error), &error);
    void *workspace = allocate((int64_t)tk_plan_workspace(&plan));
    const double start = now();
    const char *ran = instance_run(&in, &plan, workspace);
    const double seconds = now() - start;
    free(workspace);
    trim_outputs(&in);

    const char *names[TK_MAX_TENSORS];
    tk_tensor outputs[TK_MAX_TENSORS];
    int count = 0;
    for (int i = 0; i < in.tensor_count; i++) {
        if (in.tensors[i].dtype && tk_operator_tensor(in.op, i)->role != TK_INPUT) {
            names[count] = tk_operator_tensor(in.op, i)->name;
            outputs[count] = in.tensors[i];
            if (r.transposed[i]) { /* back to the order of its memory */
                swap_last_dimensions(&outputs[count]);
                outputs[count].strided = false;
            }
            count++;
        }
    }
    npy_write_all(directory, names, outputs, count);
    for (int i = 0; i < in.tensor_count; i++)
        if (!in.tensors[i].dtype && tk_operator_tensor(in.op, i)->role != TK_INPUT)
            npy_warn_if_stale(directory, tk_operator_tensor(in.op, i)->name);

    if (v->json) {
        json_begin("tilekey run", 1);
        json_plan(&in, &plan);
        json_string("split_that_ran", ran);
        json_real("seconds", seconds);
        json_array("files");
        for (int i = 0; i < count; i++)
            json_string(NULL, text_of("%s.npy", names[i]).chars);
        json_close();
        json_close();
    } else {
        printf("%s: key %s on %s, split %s, %d thread%s, %s\n", in.op->name,
               key_text(in.op, &plan).chars, tk_plan_isa(&plan), ran, tk_plan_workers(&plan),
               tk_plan_workers(&plan) == 1 ? "" : "s", time_text(seconds).chars);
        for (int i = 0; i < count; i++)
            printf("  %s/%s.npy: %s [%s]\n", directory, names[i],
                   tk_dtype_about(outputs[i].dtype)->name, shape_text(&outputs[i]).chars);
    }
    instance_free(&in);
}

const command run_command = {
    .name = "run",
    .summary = "Run an operator on .npy files, and write each output as NAME.npy.",
    .example = "tilekey run swiglu_quant --x x.npy --dtype bf16 --out results",
    .takes = ONE_OPERATOR,
    .options = (const own_option[]){{"out", "DIR", "where the outputs go"}, {0}},
    .run = run,
};
