#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    expand_norm(r, dtype);
    request_default(r, "bias", "%s:%" PRId64, dtype, r->shape.shape[r->shape.rank - 1]);
}

const suite layer_norm_quant_suite = {
    ROWS_OF_X,
    .dtype = TK_F32,
    .expand = expand,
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
