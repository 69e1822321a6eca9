/* What the quantiser's driver asks of its stages. One reads the operands and makes t, and another
 * writes t as y, so that dtypes, gates and outputs add up and do not multiply. */
#ifndef KERNELS_SHARED_ROW_QUANT_ROW_QUANT_STAGES_H
#define KERNELS_SHARED_ROW_QUANT_ROW_QUANT_STAGES_H

#include "kernels/kernel.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/vector/factors.h"
#include "tiling/shared/row_quant.h"

/* How far ahead the operands are asked for, over all of them. */
enum { OPERAND_PREFETCH_BYTES = 8192 };

typedef struct reading {
    const void *a, *b;
    factors smooth;
    int64_t count;
    float alpha, limit;
} reading;

typedef struct writing {
    void *y;
    float *t; /* under block scales it has room for whole blocks, and may be changed */
    int64_t count;
    bool streaming;
    const void
        *prefetch_at; /* the next operands; two bytes are prefetched for each column written */

    float multiplier;
    factors offsets;

    int64_t block_size;
    const scale_rule *rule;
    float *scales; /* out; with room for a whole vector more */
} writing;

/* The stages for one dtype of y. */
typedef struct writer {
    void (*scaled)(
        const writing *w); /* t * multiplier, which is known to be in range; a float y is t */
    void (*shifted)(const writing *w); /* t * multiplier + offsets */
    void (*blocks)(const writing *w);  /* each block under a scale of its own */
} writer;

/* What a row's scale follows from. */
typedef struct row_extremes {
    int32_t absmax;       /* the bits of the largest magnitude */
    float least, largest; /* in asymmetric mode */
} row_extremes;

/* Short rows of t, end to end. Each array has room for a whole vector more. */
typedef struct short_rows {
    const float *t;
    int64_t rows, columns;
    float zero_points[MOST_JOINED_ROWS + WIDEST_STEP];
    float multipliers[MOST_JOINED_ROWS + WIDEST_STEP], scales[MOST_JOINED_ROWS + WIDEST_STEP];
} short_rows;

typedef struct writers {
    writer of[DTYPE_END];
    void (*widen_range)(row_extremes *seen, const float *t, int64_t count);
    transposer *transpose;

    /* Finds each row's multiplier and scale, and if `asymmetric` its zero point. */
    void (*measure_joined)(short_rows *j, const scale_rule *rule, bool asymmetric);
    /* Writes t times its row's multiplier; zeros where that is 0. */
    void (*scale_joined)(float *to, const short_rows *j);
} writers;

typedef struct row_quant_stages {
    /* Without smoothing, and with. Each writes t, and returns the bits of its largest magnitude. */
    int32_t (*read[2])(float *t, const reading *r);

    /* Optional. Static mode in one loop, to int8. */
    void (*fused)(const reading *r, const writing *w);

    const writers *writers;
} row_quant_stages;

extern const driver tk_quantize_driver;

#endif
