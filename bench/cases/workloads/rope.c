#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape;
    request_default(r, "x", "%s:%s", dtype, shape_text(&r->shape).chars);
    request_default(r, "cos", "f32:%" PRId64 "x%" PRId64 ":scales", shape[0], shape[2] / 2);
    request_default(r, "sin", "f32:%" PRId64 "x%" PRId64 ":scales", shape[0], shape[2] / 2);
    request_default(r, "positions", "int64:%" PRId64 ":rising", shape[0]);
}

const suite rope_suite = {
    .shape_help = "TOKENSxHEADSxCHANNELS",
    .least_rank = 3,
    .most_rank = 3,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "x",
    .axes = {"tokens", "heads", "channels"},
    .workloads =
        (const workload[]){
            {"wide-1", "shape=1x32x128", .slow = true},
            {"wide-32", "shape=32x32x128"},
            {"wide-2048", "shape=2048x32x128", .cold = true, .slow = true},
            {"narrow-1", "shape=1x9x64", .slow = true},
            {"narrow-32", "shape=32x9x64", .slow = true},
            {"narrow-2048", "shape=2048x9x64", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"dtype=f32", "dtype=bf16", "dtype=f32 interleaved", NULL},
    .probes =
        (const char *const[]){"shape=2x16x128", "shape=40x12x64 dtype=f32", "shape=300x16x128",
                              "shape=30x16x128 dtype=bf16", "shape=90x8x64 dtype=f16", NULL},
};
