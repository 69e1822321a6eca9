/* Preparing x: one form for every dtype and stride, as matmul.h describes it. */
#ifndef KERNELS_MATMUL_PREPARE_H
#define KERNELS_MATMUL_PREPARE_H

#include "kernels/matmul/matmul_stages.h"

/* Prepares row number `row` of x, with its codes at `codes`. `area` is the worker's. */
void tk_prepare_row(const call *c, char *codes, int64_t row, char *area);

#endif
