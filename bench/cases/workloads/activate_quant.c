#include "bench/cases/workload.h"

const suite activate_quant_suite = {
    ROWS_OF_X,
    .dtype = TK_F32,
    .expand = expand_x,
    .workloads =
        (const workload[]){
            {"query", "shape=16x1536 block-size=32", .slow = true},
            {"passages", "shape=128x1536 block-size=32"},
            {"wide-2048", "shape=2048x4096", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){"activation=gelu", "activation=gelu_tanh", NULL},
    .probes = (const char *const[]){"shape=2x4096", "shape=40x2048 block-size=32", NULL},
};
