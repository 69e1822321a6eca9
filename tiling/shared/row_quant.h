/* The quantiser: the key, tiling struct and splits of quantize, and of the operators that put a
 * gate, an activation or a norm in front of it. */
#ifndef TILING_SHARED_ROW_QUANT_H
#define TILING_SHARED_ROW_QUANT_H

#include "tilekey/swiglu_quant.h"
#include "tiling/planner/operator.h"
#include "tiling/shared/group_list.h"
#include "tiling/shared/scale_rule.h"

enum {
    QUANT_X,
    QUANT_SMOOTH,
    QUANT_OFFSETS,
    QUANT_GROUPS,
    QUANT_Y,
    QUANT_SCALE,
    QUANT_ZERO_POINT,
    QUANT_UP
};
enum { QUANT_ROWS, QUANT_COLUMNS, QUANT_SPLITS };

/* ---- The key ---- */

/* The base key is 100 * source + mode. */
enum { QUANT_FROM_F16 = 1, QUANT_FROM_BF16 = 2, QUANT_FROM_F32 = 3 };
enum { QUANT_STATIC_TENSOR = 4, QUANT_STATIC_CHANNEL = 5, QUANT_DYNAMIC = 6 };

/* How many values of smooth_scales, or of offsets, a group has. Static mode always has some: it
 * stands in neutral values for those that are not given. */
typedef enum factor_form { FACTORS_NONE, FACTORS_TENSOR, FACTORS_CHANNEL } factor_form;

/* What one value of `scale` covers. */
enum { SPAN_ROW, SPAN_32, SPAN_64, SPAN_128, SPAN_ASYMMETRIC_ROW };

enum {
    QUANT_Y_SHIFT = KEY_FIELDS_SHIFT,
    QUANT_FACTORS_SHIFT = QUANT_Y_SHIFT + 6,
    QUANT_SPAN_SHIFT = QUANT_FACTORS_SHIFT + 2,
    QUANT_GATE_SHIFT = QUANT_SPAN_SHIFT + 3,
    QUANT_PAIRED_SHIFT = QUANT_GATE_SHIFT + 3,
};

/* The fields that choose the stage that reads. The others choose the one that writes. */
#define QUANT_KEY(source, mode, gate, paired)                                    \
    (KEY_FIELD(0, 100 * (source) + (mode)) | KEY_FIELD(QUANT_GATE_SHIFT, gate) | \
     KEY_FIELD(QUANT_PAIRED_SHIFT, paired))
#define QUANT_KEY_MASK QUANT_KEY(0, 0xFFFF, 7, 1)

/* ---- The tiling struct ---- */

/* t goes from one stage to the next in a tile of this many columns, unless a scale waits for its
 * whole row. */
enum { T_TILE_COLUMNS = 1024 };

/* Rows of up to this many columns are joined, as many as fill a tile. */
enum { MOST_JOINED_COLUMNS = 128, MOST_JOINED_ROWS = 256 };

/* Where a or b has its values, in bytes from the start of a row. */
typedef struct operand_layout {
    int tensor;
    int64_t offset, stride;
    int64_t size; /* of what a stage reads for one column; 0 if it reads nothing */
} operand_layout;

/* Where smooth_scales or offsets has its values, in bytes. */
typedef struct factor_layout {
    bool given;
    int64_t group_stride, column_stride;
} factor_layout;

/* The tensors that the loops over rows walk. */
enum { QUANT_AT_A, QUANT_AT_B, QUANT_AT_Y, QUANT_AT_SCALE };

/* A tensor whose rows are neighbours in memory, and its columns not, is transposed a band of rows
 * at a time. The stages then find contiguous rows, in the workspace. */
typedef struct band_layout {
    int64_t stride;    /* along a row of the tensor */
    int64_t offset;    /* of the workers' bands */
    int64_t row_bytes; /* in a band; 0 if there is none */
} band_layout;

typedef struct row_quant_tiling {
    loops rows, zero_points;
    int64_t columns;
    int64_t tile_columns;
    int64_t strip_columns; /* blocks share a row in strips of this many */

    bool may_join;       /* the operator's driver can take many rows at a time */
    int64_t joined_rows; /* 0 unless they are short */
    int64_t band_rows;   /* 0 unless a tensor is transposed */
    band_layout bands[QUANT_AT_SCALE];

    operand_layout operands[2];
    float alpha, limit;
    double vector_ns, row_ns; /* from x to y */

    factor_form factors;
    factor_layout smooth, offsets;
    group_layout groups;

    tk_quant_mode mode;
    tk_dtype out_dtype;
    scale_rule rule;
    int64_t block_size;             /* 0 unless scales are for parts of a row */
    int64_t y_size;                 /* of a float, or else 1 */
    int64_t y_stride, scale_stride; /* along a row */
    int64_t streaming;

    /* The workspace, if a scale is for a whole row: rows of t; then, if blocks share rows, the
     * extremes that each block saw in each row. */
    int64_t t_row_bytes;
    int64_t keeps_t; /* each row has a t of its own, which lasts into the second phase */
    int64_t seen_offset, seen_block_bytes, seen_row_bytes;
} row_quant_tiling;

_Static_assert(sizeof(row_quant_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

static inline bool scales_rows(const row_quant_tiling *t)
{
    return t->mode != TK_STATIC && t->block_size == 0 && t->y_size == 1;
}

/* ---- For the operators ---- */

/* The attributes that they all have, and the columns of y. */
typedef struct row_quant_call {
    int32_t quant_mode, group_list_type, scale_is_multiplier, block_size;
    tk_scalar top_floor, top_ceiling;
    int64_t columns;
} row_quant_call;

#define ROW_QUANT_CALL(args, columns)                                                            \
    (&(const row_quant_call){(args)->quant_mode, (args)->group_list_type,                        \
                             (args)->scale_is_multiplier, (args)->block_size, (args)->top_floor, \
                             (args)->top_ceiling, columns})

/* x has been checked to have a last dimension. */
tk_status tk_infer_row_quant(const view *tensors, const row_quant_call *call, demand *outputs,
                             tk_error *error);

/* The tiling struct has its operands, `may_join` and its two costs already. */
void tk_describe_row_quant(plan *p, const view *tensors, const row_quant_call *call);

#define ROW_QUANT_DTYPES \
    (DTYPE(INT8) | DTYPE(UINT8) | DTYPE(INT4) | DTYPE(E4M3FN) | DTYPE(E5M2) | GGML_DTYPES)

enum { QUANT_TILING_FIELDS = 11 };
extern const split tk_row_quant_splits[QUANT_SPLITS];
extern const tiling_field tk_row_quant_tiling_fields[QUANT_TILING_FIELDS];
extern const tk_choice tk_quant_modes[], tk_group_list_types[], tk_row_quant_bases[],
    tk_row_quant_out_dtypes[], tk_row_quant_or_float_dtypes[], tk_factor_forms[], tk_scale_spans[];

/* Their shares of the descriptors. ARG is the operator's own. */
// clang-format off
#define ROW_QUANT_TENSORS(more_dtypes) \
    {ARG(smooth_scales, "[G, N] or [G]"), DTYPE(F32), TK_INPUT, .optional = true}, \
    {ARG(offsets, "[G, N] or [G], in static mode"), DTYPE(F32), TK_INPUT, .optional = true}, \
    {ARG(group_index, "[G]: the rows of each group"), INDEX_DTYPES, TK_INPUT, .optional = true}, \
    {ARG(y, "[..., N]"), ROW_QUANT_DTYPES | (more_dtypes), TK_OUTPUT}, \
    {ARG(scale, "[...] or [..., blocks]; not in static mode, nor for q8_0, q8_K or floats"), DTYPE(F32), \
     TK_OUTPUT, .optional = true}, \
    {ARG(zero_point, "[...], in asymmetric mode"), DTYPE(INT32), TK_OUTPUT, .optional = true}

#define ROW_QUANT_MODES \
    {ARG(quant_mode, "how the scale is found"), TK_CHOICE, tk_quant_modes}, \
    {ARG(group_list_type, "running totals, or rows per group"), TK_CHOICE, tk_group_list_types}

#define ROW_QUANT_SCALE_ATTRIBUTES \
    {ARG(scale_is_multiplier, "scale holds Q / absmax, not absmax / Q"), TK_FLAG}, \
    {ARG(block_size, "the columns that share a dynamic scale"), TK_CHOICE, tk_block_size_choices}, \
    {ARG(top_floor, "the least that the largest magnitude counts as (1e-8)"), TK_NUMBER}, \
    {ARG(top_ceiling, "the most that it counts as"), TK_NUMBER}

#define ROW_QUANT_KEY_FIELDS(out_dtypes) \
    {"base", 0, 16, tk_row_quant_bases}, \
    {"y", QUANT_Y_SHIFT, 6, out_dtypes}, \
    {"factors", QUANT_FACTORS_SHIFT, 2, tk_factor_forms}, \
    {"span", QUANT_SPAN_SHIFT, 3, tk_scale_spans}

#define ROW_QUANT_LISTS \
    .splits = tk_row_quant_splits, .split_count = QUANT_SPLITS, \
    .tiling_fields = tk_row_quant_tiling_fields, .tiling_field_count = QUANT_TILING_FIELDS
// clang-format on

#endif
