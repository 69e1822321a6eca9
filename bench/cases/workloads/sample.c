#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    request_default(r, "logits", "%s:%s", dtype, shape_text(&r->shape).chars);
    request_default(r, "seeds", "int64:%" PRId64, r->shape.shape[0]);
    request_default(r, "positions", "int64:%" PRId64 ":rising", r->shape.shape[0]);
}

/* The logits have variance 1, so a temperature near 1/4 makes them as peaked as a model's. At 1,
 * top_p keeps most of the vocabulary, which is its slowest case. */
const suite sample_suite = {
    .shape_help = "ROWSxVOCABULARY",
    .least_rank = 2,
    .most_rank = 2,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "logits",
    .axes = {"rows", "vocabulary"},
    .workloads =
        (const workload[]){
            {"greedy", "temperature=f32:1:zeros", .slow = true},
            {"unfiltered", "temperature=f32:1:percent=25", .slow = true},
            {"top-k", "top-k=int32:1:all=50", .slow = true},
            {"top-p", "temperature=f32:1:percent=25 top-p=f32:1:percent=90"},
            {"top-p-flat", "top-p=f32:1:percent=90", .slow = true},
            {0},
        },
    .variants = (const char *const[]){"shape=32x49152", "shape=1x151936", NULL},
    .probes = (const char *const[]){"shape=2x32000", NULL},
};
