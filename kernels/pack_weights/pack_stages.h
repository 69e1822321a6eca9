/* What pack_weights's driver asks of its stages. */
#ifndef KERNELS_PACK_WEIGHTS_PACK_STAGES_H
#define KERNELS_PACK_WEIGHTS_PACK_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "kernels/shared/row_quant/row_quant_stages.h"
#include "tiling/ops/pack_weights.h"

/* 16 rows, and up to K_SUPERBLOCK values of k. */
typedef struct pack_tile {
    const packed_shape *w;
    char *panel;
    int64_t first, count; /* k_blocks */

    /* Whole k_blocks, padded with zeros: of f32, of ggml's bytes, or of codes. */
    const char *rows;
    int64_t stride;
} pack_tile;

typedef struct pack_stages {
    void (*pack)(const pack_tile *tile);
    bool (*fit_4_bits)(const char *codes, int64_t count);
    const float_row_stages *floats;
    const row_quant_stages *quantiser; /* from f32 */
} pack_stages;

extern const driver tk_pack_weights_driver;

#endif
