#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape;
    const int64_t sequences = r->shape.rank > 2 ? shape[2] : 1;
    request_default(r, "x", "%s:%" PRId64 "x%" PRId64, dtype, shape[0], shape[1]);
    request_default(r, "lengths", "int32:%" PRId64 ":all=%" PRId64, sequences,
                    sequences ? shape[0] / sequences : 0);
}

const suite pool_suite = {
    .shape_help = "TOKENSxN, then perhaps xSEQUENCES (1)",
    .least_rank = 2,
    .most_rank = 3,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "x",
    .axes = {"tokens", "columns"},
    .workloads =
        (const workload[]){
            {"passages", "shape=640x384x8"},
            {"many", "shape=20480x768x256", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"mode=mean", "mode=max", NULL},
    .probes = (const char *const[]){"shape=64x384x4", "shape=300x1024x10", NULL},
};
