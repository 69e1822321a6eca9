#include "bench/cases/plan_json.h"

#include "bench/cases/workload.h"

void json_plan(const instance *in, const tk_plan *plan)
{
    json_string("operator", in->op->name);
    json_object("tensors");
    for (int i = 0; i < in->tensor_count; i++) {
        if (!in->tensors[i].dtype)
            continue;
        json_object(tk_operator_tensor(in->op, i)->name);
        json_string("dtype", tk_dtype_about(in->tensors[i].dtype)->name);
        json_integers("shape", in->tensors[i].shape, in->tensors[i].rank);
        json_close();
    }
    json_close();
    json_string("isa", tk_plan_isa(plan));
    json_string("key", text_of("0x%016" PRIx64, tk_plan_key(plan)).chars);
    json_integer("base_key", (uint16_t)tk_plan_key(plan));
    json_string("split", tk_plan_split(plan));
    json_integer("phases", tk_plan_phases(plan));
    json_integer("blocks", tk_plan_blocks(plan));
    json_integer("workers", tk_plan_workers(plan));
    json_integer("workspace_bytes", (int64_t)tk_plan_workspace(plan));
    json_integer("bytes_read", tk_plan_bytes_read(plan));
    json_integer("bytes_written", tk_plan_bytes_written(plan));
}

void json_case_shape(instance *in)
{
    const tk_tensor *shape = case_shape(in);
    json_integers("shape", shape->shape, shape->rank);
    json_array("axes");
    for (int d = 0; d < shape->rank; d++)
        json_string(NULL, axis_name(in->op, shape->rank, d).chars);
    json_close();
}

void json_limits(const tk_plan *plan, double memory_seconds, double arithmetic_seconds)
{
    json_real("memory_seconds", memory_seconds);
    if (arithmetic_seconds == 0)
        return;
    json_real("multiply_adds", tk_plan_multiply_adds(plan));
    json_real("arithmetic_seconds", arithmetic_seconds);
}
