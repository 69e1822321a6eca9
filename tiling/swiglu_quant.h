/* swiglu_quant's key and tiling struct. */
#ifndef TILING_SWIGLU_QUANT_H
#define TILING_SWIGLU_QUANT_H

#include "tiling/nest.h"
#include "tiling/operator.h"

enum { SWIGLU_X, SWIGLU_SMOOTH, SWIGLU_OFFSETS, SWIGLU_GROUPS, SWIGLU_Y, SWIGLU_SCALE };
enum { SWIGLU_ROWS, SWIGLU_COLUMNS };

/* The base key is 100 * source + mode. */
enum { SWIGLU_FROM_F16 = 1, SWIGLU_FROM_BF16 = 2, SWIGLU_FROM_F32 = 3 };
enum { SWIGLU_STATIC_TENSOR = 4, SWIGLU_STATIC_CHANNEL = 5, SWIGLU_DYNAMIC = 6 };

/* How many values of smooth_scales, or of offsets, a group has. Static mode always has some: it
 * stands in neutral values for those that are not given. */
typedef enum factor_form { FACTORS_NONE, FACTORS_TENSOR, FACTORS_CHANNEL } factor_form;

enum { SWIGLU_Y_SHIFT = KEY_FIELDS_SHIFT, SWIGLU_FACTORS_SHIFT = SWIGLU_Y_SHIFT + 6 };

#define SWIGLU_KEY(source, mode, y, factors)                                \
    (KEY_FIELD(0, 100 * (source) + (mode)) | KEY_FIELD(SWIGLU_Y_SHIFT, y) | \
     KEY_FIELD(SWIGLU_FACTORS_SHIFT, factors))

/* Blocks share a row in strips of this many columns: a cache line of int8. */
enum { SWIGLU_STRIP = 64 };

/* Where smooth_scales or offsets has its values, in bytes. */
typedef struct factor_layout {
    bool given;
    int64_t group_step, column_step;
} factor_layout;

/* The tensors that the nest of rows walks. */
enum { SWIGLU_AT_X, SWIGLU_AT_Y, SWIGLU_AT_SCALE };

typedef struct swiglu_tiling {
    nest rows;
    int64_t columns;
    int64_t tile_columns; /* all of them, unless some last dimension is strided */

    tk_dtype source, target;
    int64_t gate_offset, up_offset; /* from the start of a row of x */
    int64_t x_step, y_step;         /* along a row */

    factor_form factors;
    factor_layout smooth, offsets;
    int64_t groups, group_step;
    tk_dtype group_dtype; /* TK_NO_DTYPE: one group has every row */
    bool groups_are_counts;

    bool dynamic, scale_is_multiplier;
    int64_t streaming;

    /* The workspace, in dynamic mode: rows of t; then, if blocks share rows, the largest magnitude
     * that each block saw in each row. */
    int64_t t_row_bytes;
    int64_t keeps_t; /* each row has a t of its own, which lasts into the second phase */
    int64_t tops_offset, tops_block_bytes;
} swiglu_tiling;

_Static_assert(sizeof(swiglu_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
