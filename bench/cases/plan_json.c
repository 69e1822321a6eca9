#include "bench/cases/plan_json.h"

void json_plan(const instance *in, const tk_plan *plan)
{
    json_string("operator", in->op->name);
    json_object("tensors");
    for (int i = 0; i < in->tensor_count; i++) {
        if (!in->tensors[i].dtype)
            continue;
        json_object(tk_operator_tensor(in->op, i)->name);
        json_string("dtype", tk_dtype_about(in->tensors[i].dtype)->name);
        json_shape("shape", &in->tensors[i]);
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
