/* What unpack_weights's driver asks of its stages. */
#ifndef KERNELS_UNPACK_WEIGHTS_UNPACK_STAGES_H
#define KERNELS_UNPACK_WEIGHTS_UNPACK_STAGES_H

#include "kernels/shared/float_rows/float_rows.h"
#include "tiling/ops/unpack_weights.h"

/* The values of a panel's rows, for some of k. */
typedef float unpacked_tile[PANEL][K_SUPERBLOCK];

typedef struct unpack_stages {
    /* `ks` starts on a k_block. It fills at least these rows of the tile. */
    void (*decode)(unpacked_tile tile, const packed_shape *w, const char *panel, range rows,
                   range ks, float scale);
    const float_row_stages *floats;
} unpack_stages;

extern const driver tk_unpack_weights_driver;

#endif
