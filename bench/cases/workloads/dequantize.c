#include <string.h>

#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    request_default(r, "q", "%s:%s:below=100", dtype, shape_text(&r->shape).chars);
    if (strncmp(dtype, "q8_", 3) != 0)
        request_default(r, "scales", "f32:%" PRId64 ":scales", r->shape.shape[r->shape.rank - 1]);
}

const suite dequantize_suite = {
    .shape_help = "that of q",
    .least_rank = 1,
    .most_rank = TK_MAX_RANK,
    .dtype = TK_INT8,
    .expand = expand,
    .main_tensor = "q",
    .axes = {"rows", "channels"},
    .any_rank = true,
    .workloads =
        (const workload[]){
            {"one-layer", "shape=8x1024x128 out-dtype=bf16"},
            {"batch", "shape=4x8x4096x128 out-dtype=bf16", .cold = true, .slow = true},
            {"transposed", "shape=4096x512 transposed=q", .slow = true},
            {0},
        },
    .variants =
        (const char *const[]){"dtype=int8", "dtype=e4m3fn", "dtype=e5m2", "dtype=hifloat8", NULL},
    .probes = (const char *const[]){"shape=8x512", "shape=60x1024 out-dtype=bf16", "shape=3000x128",
                                    "shape=50x1024 dtype=e4m3fn", "shape=2x40000", "shape=20000x6",
                                    "shape=2048x8192", NULL},
};
