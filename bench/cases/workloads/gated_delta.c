#include "bench/cases/workload.h"

/* As in Qwen3.5: heads of 128 channels, two for each key head. */
static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape;
    const int64_t tokens = shape[0], heads = shape[1], channels = shape[2],
                  sequences = r->shape.rank > 3 ? shape[3] : 1,
                  key_heads = heads % 2 ? heads : heads / 2;
    request_default(r, "q", "%s:%" PRId64 "x%" PRId64 "x%" PRId64, dtype, tokens, key_heads,
                    channels);
    request_default(r, "k", "%s:%" PRId64 "x%" PRId64 "x%" PRId64 ":scales=%" PRId64, dtype, tokens,
                    key_heads, channels, channels ? channels : 1);
    request_default(r, "v", "%s:%" PRId64 "x%" PRId64 "x%" PRId64, dtype, tokens, heads, channels);
    request_default(r, "g", "%s:%" PRId64 "x%" PRId64 ":zeros", dtype, tokens, heads);
    request_default(r, "beta", "%s:%" PRId64 "x%" PRId64 ":percent=50", dtype, tokens, heads);
    request_default(r, "state", "f32:%" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64, sequences,
                    heads, channels, channels);
}

const suite gated_delta_suite = {
    .shape_help = "TOKENSxHEADSxCHANNELS, then perhaps xSEQUENCES (1)",
    .least_rank = 3,
    .most_rank = 4,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "v",
    .axes = {"tokens", "heads", "channels"},
    .workloads =
        (const workload[]){
            {"decode", "shape=1x32x128", .cold = true},
            {"batch", "shape=16x32x128x16", .cold = true, .slow = true},
            {"prefill", "shape=512x32x128", .slow = true},
            {0},
        },
    .variants = (const char *const[]){"", "norm-eps=1e-6", NULL},
    .probes = (const char *const[]){"shape=1x4x128", "shape=32x4x64", NULL},
};
