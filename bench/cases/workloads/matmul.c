#include "bench/cases/made_up_weights.h"
#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape, tokens = shape[0],
                  experts = r->shape.rank > 3 ? shape[3] : 0;
    const int64_t rows = r->shape.rank > 4 ? tokens * shape[4] : tokens;
    request_default(r, "x", "%s:%" PRId64 "x%" PRId64, dtype, tokens, shape[2]);
    make_up_weights(r, &((tk_matmul_args *)r->args)->packing, shape[1], shape[2], experts);
    if (experts)
        request_default(r, "group_index", "int64:%" PRId64 ":%s=%" PRId64, experts,
                        rows > experts ? "groups" : "even", max64(rows, 1));
    if (r->shape.rank > 4)
        request_default(r, "rows", "int64:%" PRId64 ":below=%" PRId64, rows, max64(tokens, 1));
}

static tk_tensor shape_of(const tk_tensor *y, const void *args)
{
    const tk_matmul_args *a = args;
    int64_t rows = 1;
    for (int d = 0; d < y->rank - 1; d++)
        rows *= y->shape[d];
    return (tk_tensor){
        .rank = a->group_index ? 4 : 3,
        .shape = {rows, a->packing.n.as.integer, a->packing.k.as.integer, a->w->shape[0]}};
}

/* No K-quant has a K of 576. */
static const char *const narrow_variants[] = {LAYOUT_VARIANTS(), NULL};

#define AT_EACH_HEIGHT(name, weights, own_variants)                                  \
    {name "-1", "shape=1x" weights, .cold = true, .slow = true, own_variants},       \
        {name "-4", "shape=4x" weights, .cold = true, .slow = true, own_variants},   \
        {name "-8", "shape=8x" weights, .cold = true, .slow = true, own_variants},   \
        {name "-32", "shape=32x" weights, .cold = true, .slow = true, own_variants}, \
    {                                                                                \
        name "-512", "shape=512x" weights, .cold = false, .slow = true, own_variants \
    }

const suite matmul_suite = {
    .shape_help = "ROWSxNxK, then perhaps xE for E experts, and xT for T of them to each row",
    .least_rank = 3,
    .most_rank = 5,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "y",
    .axes = {"rows", "outputs", "inputs", "experts"},
    .shape_of = shape_of,
    .workloads =
        (const workload[]){
            {"decode", "shape=1x4096x4096", .cold = true},
            {"prefill", "shape=512x1536x512"},
            AT_EACH_HEIGHT("square", "4096x4096", NULL),
            AT_EACH_HEIGHT("up", "28672x4096", NULL),
            AT_EACH_HEIGHT("down", "4096x14336", NULL),
            AT_EACH_HEIGHT("small", "3072x576", narrow_variants),
            AT_EACH_HEIGHT("logits", "49152x576", narrow_variants),
            {"experts-1", "shape=1x1536x2048x128x8", .cold = true, .slow = true},
            {"experts-512", "shape=512x1536x2048x128x8", .slow = true},
            {0},
        },
    .variants = (const char *const[]){LAYOUT_VARIANTS(K_QUANT_VARIANTS), NULL},
    .probes =
        (const char *const[]){"shape=1x256x256 layout=q4_0", "shape=1x1024x1024 layout=q4_0",
                              "shape=1x1024x768 layout=q8_0", "shape=1x1536x1024 layout=q4_K",
                              "shape=4x768x1024 layout=q4_0", "shape=7x512x1024 layout=q8_0",
                              "shape=18x1024x1024 layout=q4_0", "shape=150x512x1024 layout=q4_K",
                              "shape=100x1024x768 layout=q8_0", "shape=300x2048x64 layout=q4_0",
                              "shape=200x32x2048 layout=q4_0", "shape=1x1024x768 layout=int8",
                              "shape=120x1024x1024 layout=int8", "shape=1x512x512 layout=bf16",
                              "shape=60x512x512 layout=f32", "shape=40x512x768 layout=bf16",
                              "shape=16x256x512x8x2 layout=q4_0", "shape=1x16384x8192 layout=q4_0",
                              NULL},
};
