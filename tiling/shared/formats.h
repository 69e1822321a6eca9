/* One record for each format of weights. Every list of formats is made from these: the names that
 * arguments take, each operator's kernels, and what hosts learn from tk_layout_about.
 * packed_weights.h says how a panel is laid out, and docs/extending.md how to add a format. */
#ifndef TILING_SHARED_FORMATS_H
#define TILING_SHARED_FORMATS_H

#include <stdbool.h>

#include "tilekey/weights.h"

enum { K_BLOCK = 32, K_SUPERBLOCK = 256 };

/* A family has its own kind of kernels. */
typedef enum format_family {
    FLOATS_FAMILY,
    ROWS_FAMILY,          /* a scale for each output */
    BLOCKS_FAMILY,        /* a scale for each 32 values */
    K_QUANT_FAMILY,       /* small integers that refine the scales of 256 values */
    SMALL_K_QUANT_FAMILY, /* the same, where those times the levels fit a byte */
    GROUPS_FAMILY,        /* a scale for each `group_size` values */
} format_family;

/* Counts of bytes are for one output. */
typedef struct weight_format {
    tk_layout_info about;
    format_family family;
    int bits; /* of a code or a float */

    /* A code is its own level, unless `largest_level` is set and this table gives it one. */
    uint8_t levels[16];
    int largest_level;
    int zero; /* the level that stands for 0, where a constant does */

    int group_k_blocks; /* 0 if the group size says, or if the whole panel is one group */
    int header_bytes, prefix_bytes;
    bool has_min;    /* a value is scale * level + min */
    bool has_halves; /* each half of a k_block has a scale of its own, and a min */
    bool has_zero_points;
    bool searches;  /* for the best scales, when it is packed from floats */
    tk_dtype dtype; /* of the floats, or of the scales of 4-bit groups */

    /* Of a small K-quant: a sub-scale times (level - zero), plus this, is from 0 to 255. */
    int product_zero;
} weight_format;

/* X(ID, name, family, sources, like, fields...), where `like` is the format whose kernel for many
 * rows this one shares. That has the same factors, and levels that are at least as large. */
// clang-format off
#define EACH_FORMAT(X) \
    X(INT8, "int8", ROWS, FLOATS_OR_CODES, Q8_0, .bits = 8, .zero = 128, .header_bytes = 8) \
    X(F32, "f32", FLOATS, FLOATS, F32, GGML_TYPE(0, 1, 4), .bits = 32, .dtype = TK_F32) \
    X(F16, "f16", FLOATS, FLOATS, F32, GGML_TYPE(1, 1, 2), .bits = 16, .dtype = TK_F16) \
    X(BF16, "bf16", FLOATS, FLOATS, F32, GGML_TYPE(30, 1, 2), .bits = 16, .dtype = TK_BF16) \
    X(Q4_0, "q4_0", BLOCKS, FLOATS_OR_GGML, Q4_0, GGML_TYPE(2, 32, 18), \
      .bits = 4, .zero = 8, .header_bytes = 2) \
    X(Q4_1, "q4_1", BLOCKS, GGML, Q4_1, GGML_TYPE(3, 32, 20), \
      .bits = 4, .has_min = true, .header_bytes = 4) \
    X(Q5_0, "q5_0", BLOCKS, FLOATS_OR_GGML, Q5_0, GGML_TYPE(6, 32, 22), \
      .bits = 5, .zero = 16, .header_bytes = 2, .searches = true) \
    X(Q5_1, "q5_1", BLOCKS, GGML, Q5_1, GGML_TYPE(7, 32, 24), \
      .bits = 5, .has_min = true, .header_bytes = 4) \
    X(Q8_0, "q8_0", BLOCKS, FLOATS_OR_GGML, Q8_0, GGML_TYPE(8, 32, 34), \
      .bits = 8, .zero = 128, .header_bytes = 2) \
    X(MXFP4, "mxfp4", BLOCKS, GGML, Q5_0, GGML_TYPE(39, 32, 17), \
      .bits = 4, .zero = 12, .header_bytes = 1, .largest_level = 24, \
      .levels = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0}) \
    X(Q4_K, "q4_K", K_QUANT, FLOATS_OR_GGML, Q4_1, GGML_TYPE(12, 256, 144), \
      .bits = 4, .has_min = true, .header_bytes = 4, .prefix_bytes = 2, .searches = true) \
    X(Q5_K, "q5_K", K_QUANT, GGML, Q5_1, GGML_TYPE(13, 256, 176), \
      .bits = 5, .has_min = true, .header_bytes = 4, .prefix_bytes = 2) \
    X(Q6_K, "q6_K", K_QUANT, FLOATS_OR_GGML, Q6_K, GGML_TYPE(14, 256, 210), \
      .bits = 6, .zero = 32, .has_halves = true, .header_bytes = 2, .prefix_bytes = 2, \
      .searches = true) \
    X(INT4_F32, "int4_f32", GROUPS, CODES, INT4_F32, .dtype = TK_F32, .header_bytes = 4) \
    X(INT4_F16, "int4_f16", GROUPS, CODES, INT4_F32, .dtype = TK_F16, .header_bytes = 2) \
    X(INT4_BF16, "int4_bf16", GROUPS, CODES, INT4_F32, .dtype = TK_BF16, .header_bytes = 2) \
    X(UINT4_F32, "uint4_f32", GROUPS, CODES, INT4_F32, \
      .dtype = TK_F32, .has_zero_points = true, .header_bytes = 5) \
    X(UINT4_F16, "uint4_f16", GROUPS, CODES, INT4_F32, \
      .dtype = TK_F16, .has_zero_points = true, .header_bytes = 3) \
    X(UINT4_BF16, "uint4_bf16", GROUPS, CODES, INT4_F32, \
      .dtype = TK_BF16, .has_zero_points = true, .header_bytes = 3) \
    X(IQ4_NL, "iq4_nl", BLOCKS, GGML, Q8_0, GGML_TYPE(20, 32, 18), IQ4_LEVELS, \
      .header_bytes = 2) \
    X(IQ4_XS, "iq4_xs", BLOCKS, GGML, Q8_0, GGML_TYPE(23, 256, 136), IQ4_LEVELS, \
      .header_bytes = 2, .prefix_bytes = 1) \
    X(Q3_K, "q3_K", SMALL_K_QUANT, GGML, Q6_K, GGML_TYPE(11, 256, 110), \
      .bits = 3, .zero = 4, .has_halves = true, .header_bytes = 2, .prefix_bytes = 2, \
      .product_zero = 127) \
    X(Q2_K, "q2_K", SMALL_K_QUANT, GGML, Q2_K, GGML_TYPE(10, 256, 84), \
      .bits = 2, .has_min = true, .has_halves = true, .header_bytes = 4, .prefix_bytes = 2)

#define IQ4_LEVELS \
    .bits = 4, .zero = 128, .largest_level = 241, \
    .levels = {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241}

#define GGML_TYPE(number, values, bytes) \
    .about.ggml_type = (number), .about.block_length = (values), .about.ggml_bytes = (bytes), \
    .group_k_blocks = (values) / K_BLOCK

/* What the formats of a family have in common. */
#define FLOATS_FIELDS .about.x_dtype = TK_F32
#define ROWS_FIELDS .about.x_dtype = TK_INT8, .about.ggml_type = -1, .about.block_length = 1
#define BLOCKS_FIELDS .about.x_dtype = TK_INT8, .about.x_block_size = K_BLOCK
#define K_QUANT_FIELDS .about.x_dtype = TK_Q8_K
#define SMALL_K_QUANT_FIELDS K_QUANT_FIELDS
#define GROUPS_FIELDS \
    BLOCKS_FIELDS, .about.ggml_type = -1, .about.block_length = K_BLOCK, \
    .about.has_group_size = true, .bits = 4, .has_min = true

/* Y(form, ...) for each form of weights that a format is packed from. */
#define EACH_SOURCE(sources, Y, ...) SOURCES_##sources(Y, __VA_ARGS__)
#define SOURCES_FLOATS(Y, ...) Y(FLOATS, __VA_ARGS__)
#define SOURCES_GGML(Y, ...) Y(GGML, __VA_ARGS__)
#define SOURCES_CODES(Y, ...) Y(CODES, __VA_ARGS__)
#define SOURCES_FLOATS_OR_GGML(Y, ...) Y(FLOATS, __VA_ARGS__) Y(GGML, __VA_ARGS__)
#define SOURCES_FLOATS_OR_CODES(Y, ...) Y(FLOATS, __VA_ARGS__) Y(CODES, __VA_ARGS__)

#define SOURCE_FIELD(form, ...) FROM_##form##_FIELD
#define FROM_FLOATS_FIELD .about.from_floats = true,
#define FROM_GGML_FIELD .about.from_ggml = true,
#define FROM_CODES_FIELD

#define FORMAT_RECORD(id, text, kind, sources, like, ...) \
    [TK_LAYOUT_##id] = {.about.name = (text), .about.layout = TK_LAYOUT_##id, \
                        .family = kind##_FAMILY, kind##_FIELDS, \
                        EACH_SOURCE(sources, SOURCE_FIELD, id) __VA_ARGS__},
// clang-format on

/* By layout. Each file has its own copy, so that a kernel's format is a constant. */
static const weight_format formats[] = {EACH_FORMAT(FORMAT_RECORD)};

enum { LAYOUT_END = sizeof formats / sizeof *formats };

static inline const char *layout_name(tk_layout layout)
{
    return formats[layout].about.name;
}

static inline bool holds_floats(tk_layout layout)
{
    return formats[layout].family == FLOATS_FAMILY;
}

static inline bool has_group_size(tk_layout layout)
{
    return formats[layout].about.has_group_size;
}

static inline int halves_of(tk_layout layout)
{
    return formats[layout].has_halves ? 2 : 1;
}

/* For formats of codes. */
static inline int largest_level_of(tk_layout layout)
{
    return formats[layout].largest_level ? formats[layout].largest_level
                                         : (1 << formats[layout].bits) - 1;
}

/* The 4-bit groups share their kernels, which read the header's form as they run. */
#define ANY_GROUPS TK_LAYOUT_INT4_F32

#endif
