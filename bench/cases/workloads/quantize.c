#include "bench/cases/workload.h"

const suite quantize_suite = {
    ROWS_OF_X,
    .dtype = TK_BF16,
    .expand = expand_x,
    .workloads =
        (const workload[]){
            {"batch-decode", "shape=32x4096"},
            {"prefill", "shape=8192x4096", .cold = true, .slow = true},
            {"transposed", "shape=4096x512 transposed=x", .slow = true},
            {"short-rows", "shape=524288x4", .slow = true,
             .variants = (const char *const[]){"y-dtype=int8", "quant-mode=asymmetric", NULL}},
            {0},
        },
    .variants = (const char *const[]){"y-dtype=int8", OUTPUT_VARIANTS, NULL},
    .probes =
        (const char *const[]){
            "shape=1x128", "shape=2x4096", "shape=24x3000 dtype=f32", "shape=900x192 dtype=f32",
            "shape=400x2048", "shape=40x2048 block-size=32 dtype=f32", "shape=40x2048 y-dtype=q8_0",
            "shape=30x4096 y-dtype=e4m3fn", "shape=5000x8 dtype=f32", "shape=2000x32",
            "shape=256x256 dtype=f32 transposed=x", "shape=4096x4096 dtype=f32", NULL},
};
