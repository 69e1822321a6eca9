/* dequantize's key and tiling struct. */
#ifndef TILING_OPS_DEQUANTIZE_H
#define TILING_OPS_DEQUANTIZE_H

#include "tiling/shared/scaled_rows.h"

enum { DEQUANTIZE_Q, DEQUANTIZE_SCALES, DEQUANTIZE_ZERO_POINTS, DEQUANTIZE_OUT };
enum { DEQUANTIZE_ROWS, DEQUANTIZE_CHANNELS };

enum {
    DEQUANTIZE_Q_SHIFT = KEY_FIELDS_SHIFT,
    DEQUANTIZE_OUT_SHIFT = DEQUANTIZE_Q_SHIFT + 6,
    DEQUANTIZE_SCALES_SHIFT = DEQUANTIZE_OUT_SHIFT + 6,
    DEQUANTIZE_ZERO_POINTS_SHIFT = DEQUANTIZE_SCALES_SHIFT + 6,
    DEQUANTIZE_SPAN_SHIFT = DEQUANTIZE_ZERO_POINTS_SHIFT + 6,
};

/* What a scale covers. */
enum { DEQUANTIZE_PER_CHANNEL, DEQUANTIZE_PER_ROW, DEQUANTIZE_PER_BLOCK };

/* The fields that choose the stage. */
#define DEQUANTIZE_KEY(q, out) \
    (KEY_FIELD(DEQUANTIZE_Q_SHIFT, q) | KEY_FIELD(DEQUANTIZE_OUT_SHIFT, out))

typedef struct dequantize_tiling {
    tk_dtype q;
    loops rows;
    scaled_rows_tiling scaled;
    int64_t block_size; /* or 0 */
    loop blocks;        /* the whole ones of a row, each fed as a row of its own */
} dequantize_tiling;

_Static_assert(sizeof(dequantize_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
