/* matmul's key and tiling struct.
 *
 * A block of work is a rectangle of y. It is cut into tiles that fit L2, a tile into strips of four
 * panels, and k into chunks, so that a chunk of a strip fits L1. A micro-kernel multiplies that by
 * a few rows of x, which have first been prepared: quantised, and put in one form. */
#ifndef TILING_OPS_MATMUL_H
#define TILING_OPS_MATMUL_H

#include "tilekey/matmul.h"
#include "tiling/shared/group_list.h"
#include "tiling/shared/packed_weights.h"
#include "tiling/shared/scale_rule.h"

enum { MATMUL_COLUMNS, MATMUL_ROWS, MATMUL_TILES, MATMUL_EXPERTS, MATMUL_DEPTH };

/* ---- The key ---- */

/* What a row's sum is made of. */
typedef enum sum_kind { BLOCK_SUMS, INTEGER_SUM, FLOAT_SUM, SUPERBLOCK_SUMS } sum_kind;

enum {
    MATMUL_LAYOUT_SHIFT = KEY_FIELDS_SHIFT,
    MATMUL_SUM_SHIFT = MATMUL_LAYOUT_SHIFT + 6,
    MATMUL_X_SHIFT = MATMUL_SUM_SHIFT + 2,
    MATMUL_Y_SHIFT = MATMUL_X_SHIFT + 6,
    MATMUL_EXPERTS_SHIFT = MATMUL_Y_SHIFT + 6,
};

/* The fields that choose the kernel. */
#define MATMUL_KEY(layout, sum) \
    (KEY_FIELD(MATMUL_LAYOUT_SHIFT, layout) | KEY_FIELD(MATMUL_SUM_SHIFT, sum))

/* ---- The tiling struct ---- */

enum { STRIP_PANELS = 4, STRIP = STRIP_PANELS * PANEL };

enum { MAX_KERNEL_ROWS = 8 };

/* What the micro-kernels of one key take. Those that read packed weights take one row, `few_rows`
 * or `several_rows`, which may be the same. Above `most_packed_rows` it pays to unpack each chunk
 * once, for the kernel for many. */
typedef struct matmul_geometry {
    geometry many; /* first, so that the two pointers convert */
    int few_rows, several_rows, most_packed_rows;
    int most_hidden_rows; /* the same where units that cannot multiply do the decoding */
    int chunk_grain;      /* a chunk is a multiple of so many k_blocks */
    int longest_chunk;    /* in k_blocks; 0 if the kernels take any */
    int sums_bytes;       /* that the kernels add to a prepared row, for each of its k_blocks */
} matmul_geometry;

static inline const matmul_geometry *matmul_geometry_of(const plan *p)
{
    return (const matmul_geometry *)p->geometry;
}

/* Of the kernels that read packed weights, the one to go on with when so many rows are left. */
static inline int packed_kernel_rows(const matmul_geometry *g, int64_t left)
{
    const bool two_of_a_few = left > g->several_rows && left <= 2 * g->few_rows;
    return left > g->few_rows && !two_of_a_few ? g->several_rows
           : left > g->few_rows / 2            ? g->few_rows
                                               : 1;
}

/* The k_blocks for which an integer sum is kept in 32 bits, and after which a float sum restarts.
 */
enum { INTEGER_SPAN = 65536 / K_BLOCK, FLOAT_SPAN = 2 };

/* A prepared row starts with this, on a line of its own. Its codes or floats follow, in whole
 * k_blocks; then, for sums of blocks or superblocks, a scale for each k_block; and then what its
 * kernels add. */
typedef struct row_header {
    float scale;
    int32_t sum; /* of its codes */
    int64_t zero_point;
} row_header;

/* The tensors that the loops over x's rows walk. */
enum { MATMUL_AT_X, MATMUL_AT_SCALE, MATMUL_AT_ZERO_POINT };

typedef struct activations {
    loops rows;
    tk_dtype dtype;
    int64_t stride; /* along a row */
    bool has_scale, has_zero_point;
    int64_t scale_k_blocks, scale_stride; /* under one scale, and the way to the next */
    int64_t scales_offset, sums_offset;   /* once prepared, from the codes */
} activations;

typedef struct matmul_tiling {
    packed_shape w;
    sum_kind sum;
    activations x;
    scale_rule rule; /* for an x of floats */
    group_layout groups;
    loops gather;
    tk_dtype gather_dtype; /* TK_NO_DTYPE if y's rows are x's */

    loops y_rows;
    tk_dtype y_dtype, bias_dtype;
    int64_t y_stride, bias_stride, bias_expert_stride;

    /* The split. */
    int64_t shares_x;  /* a first phase prepares every row; otherwise each block prepares its own */
    int64_t row_bytes; /* of a prepared row */
    int64_t unit_panels, column_units;
    double fetch_rows; /* the least that an expert weighs */
    int64_t tile_rows, tile_strips;
    int64_t chunk_k_blocks, unpacked_chunk_k_blocks;
    int64_t most_packed_rows;
    int64_t streams; /* a single row reads the weights in their own order, and not in chunks */

    /* Sums wait between chunks as [planes, strips, rows, STRIP], with a plane for each span of an
     * integer sum. The strides count elements. */
    int64_t planes, plane_stride, strip_stride;

    /* The workspace has what blocks share, and then an area for each worker. */
    int64_t shared_x_offset, shared_sums_offset, areas_offset, area_bytes;
    int64_t x_pointers_offset, y_pointers_offset, floats_offset, unpacked_offset;

    /* Unless x is shared, a worker has slots for rows of it, and the number of the row in each. */
    int64_t slots, slots_offset, slot_rows_offset;
} matmul_tiling;

_Static_assert(sizeof(matmul_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

tk_status tk_infer_matmul(const view *tensors, const void *args, demand *outputs, tk_error *error);
tk_status tk_describe_matmul(plan *p, const view *tensors, const void *args, tk_error *error);

#endif
