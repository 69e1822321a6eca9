/* What addr's driver asks of its stages. */
#ifndef KERNELS_ADDR_ADDR_STAGES_H
#define KERNELS_ADDR_ADDR_STAGES_H

#include "kernels/kernel.h"
#include "kernels/shared/short_rows/repeater.h"
#include "kernels/shared/strided_copy.h"
#include "tiling/ops/addr.h"

/* Which of the two vectors run along a row. The other has one element for the whole row. */
typedef enum addr_form { VEC2_ALONG, VEC1_ALONG, BOTH_ALONG } addr_form;

/* Rows of `count` contiguous elements. */
typedef struct addr_run {
    char *operands[4];
    int64_t row_strides[4];
    int64_t rows, count;
    addr_form form;
    bool input_along;
    bool streaming;
    coefficient beta, alpha;
} addr_run;

typedef struct addr_stages {
    void (*update)(const addr_run *run);

    /* Repeats each element in `bytes` bytes. It writes up to a whole vector's worth of repeats. */
    void (*repeat)(void *to, const void *from, int64_t bytes, const repeater *r);

    transposer *transpose;
} addr_stages;

extern const driver tk_addr_driver;

#endif
