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
    .axes = {"matrices", "N"},
    .any_rank = true,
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
    .probes =
        (const char *const[]){"shape=4x6", "shape=50000x1", "shape=6000x3", "shape=1500x12",
                              "shape=60x40", "shape=20x100 dtype=bf16", "shape=2x600",
                              "shape=900x48", "shape=20x10", "shape=12x2", "shape=6x30", NULL},
};
