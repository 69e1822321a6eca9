#include "workloads/workload.h"

static void expand(request *r, const char *dtype)
{
    const tk_tensor *updates = &r->shape;

    const int64_t positions = updates->shape[updates->rank - 2],
                  channels = updates->shape[updates->rank - 1];
    tk_tensor var = *updates;
    var.shape[var.rank - 2] = positions > 2048 ? 2 * positions : 4096;

    request_default(r, "var", "int8:%s:zeros", shape_text(&var).chars);
    request_default(r, "indices", "int32:%" PRId64 ":below=2048", updates->shape[0]);
    request_default(r, "updates", "%s:%s", dtype, shape_text(updates).chars);
    request_default(r, "quant_scales", "f32:%" PRId64 ":scales", channels);
}

const suite quant_update_scatter_suite = {
    .shape_help = "that of the updates, of rank 3 to 8; var is int8, or as --dtype var=... says, "
                  "and at least 4096 long in dimension -2",
    .least_rank = 3,
    .most_rank = TK_MAX_RANK,
    .dtype = TK_BF16,
    .expand = expand,
    .main_tensor = "updates",
    .workloads =
        (const workload[]){
            {"decode", "shape=32x8x1x128"},
            {"prefill", "shape=4x8x2048x128", .cold = true},
            {"one-sequence", "shape=1x1024x128"},
            {"wide", "shape=128x24x2048 var=int8:128x48x2048:zeros indices=int32:128:below=25"},
            {"paged", "shape=512x1x8x128 axis=1 var=int8:2048x16x8x128:zeros "
                      "indices=int32:512x2:slots=2048"},
            {"narrow", "shape=24x512x2"},
            {0},
        },
    .variants =
        (const char *const[]){
            "dtype=var=int8 reciprocal-scale",
            "dtype=var=e4m3fn reciprocal-scale",
            "dtype=var=e5m2 reciprocal-scale",
            "dtype=var=hifloat8 reciprocal-scale",
            "dtype=var=int8",
            "dtype=var=e4m3fn",
            "dtype=var=e5m2",
            "dtype=var=hifloat8",
            NULL,
        },
};
