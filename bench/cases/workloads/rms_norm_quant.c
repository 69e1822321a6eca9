#include "bench/cases/workload.h"

const suite rms_norm_quant_suite = {
    ROWS_OF_X,
    .dtype = TK_BF16,
    .expand = expand_norm,
    .workloads =
        (const workload[]){
            {"wide-1", "shape=1x4096", .slow = true},
            {"wide-32", "shape=32x4096"},
            {"wide-2048", "shape=2048x4096", .cold = true, .slow = true},
            {"narrow-1", "shape=1x576", .slow = true},
            {"narrow-32", "shape=32x576", .slow = true},
            {"narrow-2048", "shape=2048x576", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"dtype=bf16", "dtype=f32", "dtype=f32 block-size=32",
                                      "dtype=f32 y-dtype=f32", NULL},
    .probes = (const char *const[]){"shape=2x2048", "shape=16x3072 dtype=f32", "shape=300x256",
                                    "shape=160x2048 dtype=f32 y-dtype=f32",
                                    "shape=40x1024 block-size=32", NULL},
};
