/* addr's key and tiling struct.
 *
 * Rows and columns here are those of out's memory: if out is transposed, vec2 has an element for
 * each row and vec1 one for each column. */
#ifndef TILING_OPS_ADDR_H
#define TILING_OPS_ADDR_H

#include "tiling/planner/operator.h"

enum { ADDR_INPUT, ADDR_VEC1, ADDR_VEC2, ADDR_OUT };
enum { ADDR_ROWS, ADDR_COLUMNS, ADDR_FLAT };

enum {
    ADDR_DTYPE_SHIFT = KEY_FIELDS_SHIFT,
    ADDR_NO_BETA_SHIFT = ADDR_DTYPE_SHIFT + 6,
    ADDR_NO_ALPHA_SHIFT = ADDR_NO_BETA_SHIFT + 1,
};

#define ADDR_KEY(dtype, no_beta, no_alpha)                                         \
    (KEY_FIELD(ADDR_DTYPE_SHIFT, dtype) | KEY_FIELD(ADDR_NO_BETA_SHIFT, no_beta) | \
     KEY_FIELD(ADDR_NO_ALPHA_SHIFT, no_alpha))

/* Blocks share a row in strips of this many columns. */
enum { ADDR_STRIP = 64 };

/* beta or alpha, in the type that the arithmetic is done in. */
typedef union coefficient {
    float f32;
    double f64;
    uint64_t integer;
} coefficient;

/* How an operand lies over the result, in bytes. A stride is 0 where it is broadcast. */
typedef struct spread {
    int64_t row_stride, column_stride;
} spread;

typedef struct addr_tiling {
    int64_t rows, columns;
    int64_t element_bytes;
    int64_t transposed;
    spread operands[4];
    coefficient beta, alpha;

    int64_t strided; /* some operand is strided along a row, and goes through a tile */
    int64_t tile_rows, tile_columns;
    int64_t streaming;
} addr_tiling;

#endif
