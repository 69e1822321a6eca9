#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape;
    const int64_t top_k = r->shape.rank > 2 ? shape[2] : 8;
    request_default(r, "y", "%s:%" PRId64 "x%" PRId64, dtype, shape[0] * top_k, shape[1]);
    request_default(r, "weights", "f32:%" PRId64 "x%" PRId64 ":scales=8", shape[0], top_k);
    request_default(r, "places", "int64:%" PRId64 "x%" PRId64 ":shuffled", shape[0], top_k);
}

const suite combine_suite = {
    .shape_help = "TOKENSxN, then perhaps xTOP_K (8)",
    .least_rank = 2,
    .most_rank = 3,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "out",
    .axes = {"tokens", "columns"},
    .workloads =
        (const workload[]){
            {"wide-1", "shape=1x4096", .slow = true},
            {"wide-32", "shape=32x4096"},
            {"wide-2048", "shape=2048x4096", .cold = true, .slow = true},
            {"narrow-1", "shape=1x576", .slow = true},
            {"narrow-32", "shape=32x576", .slow = true},
            {"narrow-2048", "shape=2048x576", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"dtype=f32", "dtype=bf16", NULL},
    .probes = (const char *const[]){"shape=2x2048", "shape=16x1024x4 dtype=f32", "shape=300x128x2",
                                    "shape=200x2048", "shape=4x1024 dtype=f16",
                                    "shape=30x1536 dtype=bf16", NULL},
};
