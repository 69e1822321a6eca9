#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    request_default(r, "x", "%s:%s", dtype, shape_text(&r->shape).chars);
}

const suite activate_quant_suite = {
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
            {"query", "shape=16x1536 block-size=32", .slow = true},
            {"passages", "shape=128x1536 block-size=32"},
            {"wide-2048", "shape=2048x4096", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"activation=gelu", "activation=gelu_tanh", NULL},
    .probes = (const char *const[]){"shape=2x4096", "shape=40x2048 block-size=32", NULL},
};
