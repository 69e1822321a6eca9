#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape;
    request_default(r, "x", "%s:%" PRId64 "x%" PRId64, dtype, shape[0], shape[1]);
    request_default(r, "weight", "f32:%" PRId64 "x4", shape[1]);
    request_default(r, "state", "f32:%" PRId64 "x%" PRId64 "x3", r->shape.rank > 2 ? shape[2] : 1,
                    shape[1]);
}

const suite causal_conv_suite = {
    .shape_help = "TOKENSxCHANNELS, then perhaps xSEQUENCES (1)",
    .least_rank = 2,
    .most_rank = 3,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "x",
    .axes = {"tokens", "channels"},
    .workloads =
        (const workload[]){
            {"decode", "shape=1x8192"},
            {"batch", "shape=16x8192x16", .slow = true},
            {"prefill", "shape=512x8192", .slow = true},
            {0},
        },
    .variants = (const char *const[]){"", "silu", NULL},
    .probes = (const char *const[]){"shape=1x2048", "shape=32x1024", NULL},
};
