#include <stdio.h>

#include "bench/base/parse.h"
#include "bench/cases/workload.h"

/* A factor's source may be "f32:tensor" or "f32:channel", for the shape that fits the case. */
static void shape_factors(request *r, const char *name, int64_t groups, int64_t columns)
{
    char *source = r->sources[tensor_named(r->op, name)];
    if (same_name(source, "f32:tensor"))
        snprintf(source, PATH_MAX, "f32:%" PRId64 ":scales", groups);
    else if (same_name(source, "f32:channel"))
        snprintf(source, PATH_MAX, "f32:%" PRId64 "x%" PRId64 ":scales", groups, columns);
}

static void expand(request *r, const char *dtype)
{
    const int64_t rows = r->shape.shape[0], columns = r->shape.shape[1];
    const int64_t groups = r->shape.rank == 3 ? r->shape.shape[2] : 1;
    char *up = r->sources[tensor_named(r->op, "up")];
    request_default(r, "x", "%s:%" PRId64 "x%" PRId64, dtype, rows, (*up ? 1 : 2) * columns);
    if (same_name(up, "beside"))
        snprintf(up, PATH_MAX, "%s:%" PRId64 "x%" PRId64, dtype, rows, columns);
    if (r->shape.rank == 3) {
        request_default(r, "group_index", "int64:%" PRId64 ":groups=%" PRId64, groups, rows);
        request_default(r, "smooth_scales", "f32:channel");
    }
    shape_factors(r, "smooth_scales", groups, columns);
    shape_factors(r, "offsets", groups, columns);
}

#define PER_TENSOR " quant-mode=static smooth-scales=f32:tensor offsets=f32:tensor"
#define PER_CHANNEL " quant-mode=static smooth-scales=f32:channel offsets=f32:channel"

static const char *const engine_variants[] = {
    "y-dtype=int8",  "up=beside", "interleaved", "gate=gelu_tanh", "gate=clamped interleaved",
    OUTPUT_VARIANTS, NULL};

const suite swiglu_quant_suite = {
    .shape_help = "ROWSxN, or ROWSxNxG for G uneven groups with smoothing; x is [ROWS, 2N], or "
                  "[ROWS, N] with --up beside",
    .least_rank = 2,
    .most_rank = 3,
    .dtype = TK_BF16,
    .expand = expand,
    .main_tensor = "y",
    .axes = {"rows", "columns"},
    .any_rank = true,
    .workloads =
        (const workload[]){
            {"decode", "shape=1x14336"},
            {"batch-decode", "shape=32x14336"},
            {"prefill", "shape=2048x14336", .cold = true},
            {"experts", "shape=4096x768x64"},
            {"small-model", "shape=512x1536"},
            {"odd", "shape=37x1001"},
            {"engines", "shape=2048x14336", .cold = true, .slow = true, engine_variants},
            {0},
        },
    .variants =
        (const char *const[]){
            "dtype=bf16",
            "dtype=f16",
            "dtype=f32",
            "dtype=bf16" PER_TENSOR,
            "dtype=f16" PER_TENSOR,
            "dtype=f32" PER_TENSOR,
            "dtype=bf16" PER_CHANNEL,
            "dtype=f16" PER_CHANNEL,
            "dtype=f32" PER_CHANNEL,

            NULL,
        },
    .probes = (const char *const[]){"shape=3x2048", "shape=48x3000 dtype=f32", "shape=600x192",
                                    "shape=20x1024 block-size=32", "shape=24x4096 y-dtype=e4m3fn",
                                    "shape=200x4096 dtype=f32", "shape=1x9000 dtype=f32",
                                    "shape=1024x8192", NULL},
};
