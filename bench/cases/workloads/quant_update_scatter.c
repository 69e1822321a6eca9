#include <stdio.h>

#include "bench/base/errors.h"
#include "bench/base/parse.h"
#include "bench/cases/workload.h"

static const tk_quant_update_scatter_args *arguments_of(const request *r)
{
    return (const tk_quant_update_scatter_args *)r->args;
}

static bool takes_no_scales(const request *r)
{
    const tk_dtype var = r->dtypes[tensor_named(r->op, "var")];
    return var && tk_dtype_about(var)->bytes > 1;
}

/* Without a scale cache, one scale for each channel or else for each head. */
static void add_scales(request *r, const char *scales, const char *cache, const tk_tensor *var,
                       int64_t heads)
{
    if (takes_no_scales(r))
        return;
    char *source = r->sources[tensor_named(r->op, cache)];
    tk_tensor rows = *var;
    rows.rank--;
    if (same_name(r->sources[tensor_named(r->op, "scale_cache")], "beside"))
        snprintf(source, PATH_MAX, "f32:%s:zeros", shape_text(&rows).chars);
    else if (!*source)
        request_default(r, scales, "f32:%" PRId64 ":scales",
                        arguments_of(r)->per_row ? heads : var->shape[rows.rank]);
}

/* Keys and values in pages of 32 tokens, as [pages, heads, 32, channels]. */
static void expand_paged(request *r, const char *dtype)
{
    const tk_tensor *updates = &r->shape;
    if (updates->rank != 3)
        die_of_usage("with --paged, --shape is TOKENSxHEADSxCHANNELS");
    const int64_t tokens = updates->shape[0], heads = updates->shape[1],
                  pages = tokens > 4096 ? tokens / 8 : 512;
    const tk_tensor var = {.rank = 4, .shape = {pages, heads, 32, updates->shape[2]}};
    request_default(r, "indices", "int64:%" PRId64 ":%s=%" PRId64, tokens,
                    tokens > pages / 8 ? "pages" : "spread", pages);
    static const char *const names[][4] = {
        {"value_var", "value_updates", "value_quant_scales", "value_scale_cache"},
        {"var", "updates", "quant_scales", "scale_cache"}};
    for (int i = 0; i < 2; i++) {
        request_default(r, names[i][0], "int8:%s:zeros", shape_text(&var).chars);
        request_default(r, names[i][1], "%s:%s", dtype, shape_text(updates).chars);
        add_scales(r, names[i][2], names[i][3], &var, heads);
    }
    r->dtypes[tensor_named(r->op, "value_var")] = r->dtypes[tensor_named(r->op, "var")];
}

static void expand(request *r, const char *dtype)
{
    if (arguments_of(r)->paged) {
        expand_paged(r, dtype);
        return;
    }
    const tk_tensor *updates = &r->shape;
    const int64_t positions = updates->shape[updates->rank - 2];
    tk_tensor var = *updates;
    var.shape[var.rank - 2] = positions > 2048 ? 2 * positions : 4096;
    request_default(r, "var", "int8:%s:zeros", shape_text(&var).chars);
    request_default(r, "indices", "int32:%" PRId64 ":below=2048", updates->shape[0]);
    request_default(r, "updates", "%s:%s", dtype, shape_text(updates).chars);
    add_scales(r, "quant_scales", "scale_cache", &var, 1);
}

/* llama.cpp's cache has pages of one position, and takes no scales. */
#define IN_CELLS(tokens)                                                 \
    "shape=" tokens "x8x128 paged dtype=f32 var=f16:1024x8x1x128:zeros " \
    "value-var=f16:1024x8x1x128:zeros indices=int64:" tokens ":rising"
static const char *const cell_variants[] = {"dtype=var=f16", "dtype=var=q8_0", "dtype=var=q4_0",
                                            NULL};

const suite quant_update_scatter_suite = {
    .shape_help = "that of the updates, of rank 3 to 8; var is int8, or as --dtype var=... says, "
                  "and at least 4096 long in dimension -2. --paged makes keys and values, and "
                  "--scale-cache beside their scale caches",
    .least_rank = 3,
    .most_rank = TK_MAX_RANK,
    .dtype = TK_BF16,
    .expand = expand,
    .main_tensor = "updates",
    .axes = {"batches", "channels"},
    .any_rank = true,
    .workloads =
        (const workload[]){
            {"decode", "shape=32x8x1x128"},
            {"prefill", "shape=4x8x2048x128", .cold = true},
            {"one-sequence", "shape=1x1024x128"},
            {"wide", "shape=128x24x2048 var=int8:128x48x2048:zeros indices=int32:128:below=25"},
            {"paged", "shape=512x1x8x128 axis=1 var=int8:2048x16x8x128:zeros "
                      "indices=int32:512x2:slots=2048"},
            {"narrow", "shape=24x512x2"},
            {"slots-decode", "shape=32x8x128 paged"},
            {"slots-prefill", "shape=4096x8x128 paged", .cold = true, .slow = true},
            {"per-head", "shape=4096x8x128 paged per-row", .cold = true, .slow = true},
            {"dynamic", "shape=4096x8x128 paged scale-cache=beside", .cold = true, .slow = true},
            {"transposed-decode", "shape=32x8x128 paged transposed=var", .slow = true},
            {"transposed-prefill", "shape=4096x8x128 paged transposed=var", .cold = true,
             .slow = true},
            {"cells-decode", IN_CELLS("1"), .slow = true, .variants = cell_variants},
            {"cells-prefill", IN_CELLS("512"), .cold = true, .slow = true,
             .variants = cell_variants},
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
    .probes = (const char *const[]){"shape=16x8x1x128", "shape=2x4x200x128 reciprocal-scale",
                                    "shape=2x4x200x128 dtype=var=e4m3fn", "shape=4x40x2048",
                                    "shape=8x500x4", "shape=2x8x100x128 dtype=f32",
                                    "shape=4x8x6x128 dtype=f16", "shape=3x4x40x128 dtype=f16",
                                    "shape=48x4x64 paged", "shape=900x8x128 paged",
                                    "shape=900x8x128 paged scale-cache=beside", NULL},
};
