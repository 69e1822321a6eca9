/* The loops around matmul's micro-kernels. */
#ifndef KERNELS_MATMUL_TILES_H
#define KERNELS_MATMUL_TILES_H

#include "kernels/matmul/matmul_stages.h"

/* A part of the product, within one expert. */
typedef struct matmul_part {
    int64_t expert;
    range rows, panels, k_blocks;
} matmul_part;

/* Multiplies a part, and writes it to y. Under the split `depth` it leaves the sums in the block's
 * plane of the workspace, and tk_matmul_join writes y from all the planes. */
void tk_matmul_part(const call *c, matmul_part part, const task *k);
void tk_matmul_join(const call *c, matmul_part part, const task *k);

static inline char *area_of(const call *c, int worker)
{
    const matmul_tiling *t = tiling_of(c);
    return c->workspace + t->areas_offset + worker * t->area_bytes;
}

#endif
