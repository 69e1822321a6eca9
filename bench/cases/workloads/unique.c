#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    request_default(r, "input", "%s:%s", dtype, shape_text(&r->shape).chars);
}

/* A kind of input at 2^20 elements, and at 2^24 to show the growth. */
// clang-format off
#define GROWING(name, dtype, fill) \
    {name, "input=" dtype ":1048576" fill}, {name "-16M", "input=" dtype ":16777216" fill, .slow = true}
// clang-format on

const suite unique_suite = {
    .shape_help = "that of the input, which is random",
    .least_rank = 0,
    .most_rank = TK_MAX_RANK,
    .dtype = TK_INT32,
    .expand = expand,
    .main_tensor = "input",
    .axes = {"rows", "elements"},
    .any_rank = true,
    .workloads =
        (const workload[]){
            {"expert-ids", "input=int32:4096:below=256"},
            GROWING("token-ids", "int64", ":zipf=128256"),
            GROWING("random-int32", "int32", ""),
            GROWING("random-int64", "int64", ""),
            GROWING("random-f32", "f32", ""),
            GROWING("random-bf16", "bf16", ""),
            {"few-1000", "input=f32:1000:few=200"},
            {"few-8192", "input=f32:8192:few=200"},
            {"few-100000", "input=f32:100000:few=200"},
            GROWING("sorted", "int32", ":rising=100"),
            GROWING("reversed", "int32", ":falling=100"),
            GROWING("all-equal", "int32", ":all=7"),
            {0},
        },
    .variants = (const char *const[]){"inverse counts", "", NULL},
    .probes = (const char *const[]){"input=int32:3000:below=200", "input=int32:20000:below=2000",
                                    "input=int32:200000:below=5000", NULL},
};
