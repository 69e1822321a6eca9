#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    request_default(r, "x", "%s:%s", dtype, shape_text(&r->shape).chars);
}

const suite matrix_diag_suite = {
    .shape_help = "that of x, [..., N]",
    .least_rank = 1,
    .most_rank = TK_MAX_RANK - 1,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "x",
    .workloads =
        (const workload[]){
            {"scalars", "shape=1048576x1"},
            {"tiny", "shape=8x8"},
            {"many-small", "shape=65536x4"},
            {"medium", "shape=1024x64"},
            {"one-large", "shape=1x4096"},
            {0},
        },
    .variants = (const char *const[]){"dtype=f32", "dtype=int8", "dtype=bf16", "dtype=f64",
                                      "dtype=complex128", NULL},
};
