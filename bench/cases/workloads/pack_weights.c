#include "bench/base/errors.h"
#include "bench/cases/workload.h"
#include "tiling/shared/packed_weights.h"

static void expand(request *r, const char *dtype)
{
    const tk_pack_weights_args *args = (const tk_pack_weights_args *)r->args;
    tk_tensor rows = r->shape;
    const int64_t k = rows.shape[--rows.rank];
    const text outputs = shape_text(&rows);
    if (args->source) {
        const tk_layout_info *info = tk_layout_about(args->source);
        if (k % info->block_length != 0)
            die("K is %" PRId64 ", but for %s it must be a multiple of %d", k, info->name,
                info->block_length);
        request_default(r, "weight", "uint8:%sx%" PRId64, outputs.chars,
                        k / info->block_length * info->ggml_bytes);
    } else if (args->bits == 4) {
        request_default(r, "weight", "uint8:%s:below=16", shape_text(&r->shape).chars);
        request_default(r, "scales", "%s:%sx%" PRId64 ":scales", dtype, outputs.chars, k / K_BLOCK);
    } else if (args->bits == 8) {
        request_default(r, "weight", "int8:%s", shape_text(&r->shape).chars);
        request_default(r, "scales", "%s:%s:scales", dtype, outputs.chars);
    } else {
        request_default(r, "weight", "%s:%s", dtype, shape_text(&r->shape).chars);
    }
}

const suite pack_weights_suite = {
    .shape_help = "NxK or ExNxK; the weights are floats, unless there is --source or --bits",
    .least_rank = 2,
    .most_rank = 3,
    .dtype = TK_BF16,
    .expand = expand,
    .main_tensor = "weight",
    .axes = {"outputs", "inputs"},
    .any_rank = true,
    .workloads = (const workload[]){{"square", "shape=4096x4096", .cold = true}, {0}},
    .variants =
        (const char *const[]){"source=q4_0",   "source=q4_1",  "source=q5_0", "source=q5_1",
                              "source=q8_0",   "source=mxfp4", "source=q4_K", "source=q5_K",
                              "source=q6_K",   "source=q3_K",  "source=q2_K", "source=iq4_nl",
                              "source=iq4_xs", "bits=8",       "bits=4",      "format=int8",
                              "format=q8_0",   "format=q4_0",  "format=q5_0", "format=q4_K",
                              "format=q6_K",   "format=bf16",  NULL},
    .probes = (const char *const[]){"shape=256x512", "shape=512x1024 format=q8_0", NULL},
};
