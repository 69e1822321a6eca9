#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    request_default(r, "x", "%s:%s", dtype, shape_text(&r->shape).chars);
}

const suite quantize_suite = {
    .shape_help = "that of x",
    .least_rank = 1,
    .most_rank = TK_MAX_RANK,
    .dtype = TK_BF16,
    .expand = expand,
    .main_tensor = "x",
    .workloads =
        (const workload[]){
            {"batch-decode", "shape=32x4096"},
            {"prefill", "shape=8192x4096", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"y-dtype=int8", OUTPUT_VARIANTS, NULL},
};
