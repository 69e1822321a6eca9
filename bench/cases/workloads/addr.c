#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    request_default(r, "input", "%s:%s", dtype, shape_text(&r->shape).chars);
    request_default(r, "vec1", "%s:%" PRId64, dtype, r->shape.shape[0]);
    request_default(r, "vec2", "%s:%" PRId64, dtype, r->shape.shape[1]);
}

#define IN_EACH_DTYPE(settings) "dtype=f32" settings, "dtype=bf16" settings, "dtype=int8" settings

const suite addr_suite = {
    .shape_help = "MxN",
    .least_rank = 2,
    .most_rank = 2,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "out",
    .axes = {"rows", "columns"},
    .workloads =
        (const workload[]){
            {"square", "shape=256x256"},
            {"large", "shape=4096x4096", .cold = true},
            {"few-columns", "shape=262144x4"},
            {"few-rows", "shape=4x262144"},
            {"transposed", "shape=1024x1024 transposed=input", .slow = true,
             .variants = (const char *const[]){"dtype=f32", "dtype=bf16", NULL}},
            {0},
        },
    .variants =
        (const char *const[]){IN_EACH_DTYPE(" in-place"), IN_EACH_DTYPE(""),
                              IN_EACH_DTYPE(" beta=0"), IN_EACH_DTYPE(" alpha=0 beta=3"), NULL},
    .probes = (const char *const[]){"shape=24x64", "shape=150x400", "shape=300x200 dtype=bf16",
                                    "shape=90x700 dtype=f16", "shape=6x1500 dtype=f16",
                                    "shape=8x900 dtype=bf16", "shape=1200x700", "shape=3000x20",
                                    "shape=20000x3", "shape=3x90000", "shape=400x900 dtype=int8",
                                    "shape=4000x100", "shape=3000x3000", NULL},
};
