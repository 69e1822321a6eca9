#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape;
    tk_scalar *top_k = &((tk_route_args *)r->args)->top_k;
    request_default(r, "logits", "%s:%s", dtype, shape_text(&r->shape).chars);
    if (top_k->kind == TK_UNSET)
        *top_k = tk_integer(min64(8, shape[1]));
}

const suite route_suite = {
    .shape_help = "TOKENSxEXPERTS; --top-k is 8 by default",
    .least_rank = 2,
    .most_rank = 2,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "logits",
    .axes = {"tokens", "experts"},
    .workloads =
        (const workload[]){
            {"tokens-1", "shape=1x128", .slow = true},
            {"tokens-32", "shape=32x128"},
            {"tokens-2048", "shape=2048x128", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"dtype=f32", "dtype=bf16 softmax-over-all", NULL},
    .probes = (const char *const[]){"shape=30x256", "shape=500x32 top-k=2", "shape=300x128", NULL},
};
