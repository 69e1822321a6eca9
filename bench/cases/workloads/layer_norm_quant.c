#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape;
    request_default(r, "x", "%s:%s", dtype, shape_text(&r->shape).chars);
    request_default(r, "residual", "%s:%s", dtype, shape_text(&r->shape).chars);
    request_default(r, "weight", "%s:%" PRId64 ":scales", dtype, shape[r->shape.rank - 1]);
    request_default(r, "bias", "%s:%" PRId64, dtype, shape[r->shape.rank - 1]);
}

const suite layer_norm_quant_suite = {
    .shape_help = "that of x",
    .least_rank = 1,
    .most_rank = TK_MAX_RANK,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "x",
    .axes = {"rows", "columns"},
    .any_rank = true,
    .workloads =
        (const workload[]){
            {"query", "shape=16x384", .slow = true},
            {"passages", "shape=512x384"},
            {"wide-2048", "shape=2048x4096", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"block-size=32", "dtype=bf16", "y-dtype=f32", NULL},
    .probes = (const char *const[]){"shape=300x256", "shape=16x3072", NULL},
};
