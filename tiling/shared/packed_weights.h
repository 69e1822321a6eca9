/* The layouts of packed weights.
 *
 * A matrix is a row of panels, each of 16 outputs, so that a vector's lanes are outputs. A panel is
 * a row of groups. A group is a header and then blocks, each of 32 values of k:
 *
 *     header   the group's scales: one field after another, each with an entry for all 16 outputs
 *     block    a prefix, likewise, with the block's own scales; and then its codes
 *
 * Codes lie in lines of 64 bytes: for each output, a quad of four values of k. */
#ifndef TILING_SHARED_PACKED_WEIGHTS_H
#define TILING_SHARED_PACKED_WEIGHTS_H

#include "tilekey/weights.h"
#include "tiling/planner/operator.h"

enum { PANEL = 16, K_BLOCK = 32, QUAD = 4, QUADS = K_BLOCK / QUAD, QUAD_LINE = PANEL * QUAD };
enum { K_SUPERBLOCK = 256 }; /* of a K-quant */

/* Counts of bytes are for one output. */
typedef struct layout_info {
    const char *name;
    int bits;         /* of a code or a float */
    int zero;         /* the code that stands for 0, where a constant does */
    int group_blocks; /* 0 if the group size says, or if the whole panel is one group */
    int header_bytes, prefix_bytes;
    int ggml_bytes; /* of a group in ggml's own layout */
    bool has_min;   /* a value is scale * code + min */
    bool has_zero_points;
    tk_dtype dtype; /* of the floats, or of the scales of 4-bit groups */
} layout_info;

// clang-format off
static const layout_info layouts[] = {
    /*                         name         bits zero group header prefix ggml min */
    [TK_LAYOUT_INT8]       = {"int8",         8, 128, 0, 8, 0},
    [TK_LAYOUT_F32]        = {"f32",         32,   0, 0, 0, 0,   0, false, false, TK_F32},
    [TK_LAYOUT_F16]        = {"f16",         16,   0, 0, 0, 0,   0, false, false, TK_F16},
    [TK_LAYOUT_BF16]       = {"bf16",        16,   0, 0, 0, 0,   0, false, false, TK_BF16},
    [TK_LAYOUT_Q4_0]       = {"q4_0",         4,   8, 1, 2, 0,  18},
    [TK_LAYOUT_Q4_1]       = {"q4_1",         4,   0, 1, 4, 0,  20, true},
    [TK_LAYOUT_Q5_0]       = {"q5_0",         5,  16, 1, 2, 0,  22},
    [TK_LAYOUT_Q5_1]       = {"q5_1",         5,   0, 1, 4, 0,  24, true},
    [TK_LAYOUT_Q8_0]       = {"q8_0",         8, 128, 1, 2, 0,  34},
    [TK_LAYOUT_MXFP4]      = {"mxfp4",        4,  12, 1, 1, 0,  17},
    [TK_LAYOUT_Q4_K]       = {"q4_K",         4,   0, 8, 4, 2, 144, true},
    [TK_LAYOUT_Q5_K]       = {"q5_K",         5,   0, 8, 4, 2, 176, true},
    [TK_LAYOUT_Q6_K]       = {"q6_K",         6,  32, 8, 2, 2, 210},
    [TK_LAYOUT_INT4_F32]   = {"int4_f32",     4,   0, 0, 4, 0,   0, true, false, TK_F32},
    [TK_LAYOUT_INT4_F16]   = {"int4_f16",     4,   0, 0, 2, 0,   0, true, false, TK_F16},
    [TK_LAYOUT_INT4_BF16]  = {"int4_bf16",    4,   0, 0, 2, 0,   0, true, false, TK_BF16},
    [TK_LAYOUT_UINT4_F32]  = {"uint4_f32",    4,   0, 0, 5, 0,   0, true, true,  TK_F32},
    [TK_LAYOUT_UINT4_F16]  = {"uint4_f16",    4,   0, 0, 3, 0,   0, true, true,  TK_F16},
    [TK_LAYOUT_UINT4_BF16] = {"uint4_bf16",   4,   0, 0, 3, 0,   0, true, true,  TK_BF16},
};
// clang-format on

/* The header of int8 has each output's f32 scale, and then the int32 sum of its codes. */
enum { INT8_SUMS_OFFSET = 4 * PANEL };

static inline bool holds_floats(tk_layout layout)
{
    return layout >= TK_LAYOUT_F32 && layout <= TK_LAYOUT_BF16;
}

static inline bool is_k_quant(tk_layout layout)
{
    return layout >= TK_LAYOUT_Q4_K && layout <= TK_LAYOUT_Q6_K;
}

static inline bool has_group_size(tk_layout layout)
{
    return layout >= TK_LAYOUT_INT4_F32;
}

/* The 4-bit groups share their kernels, which read the header's form as they run. */
#define ANY_GROUPS TK_LAYOUT_INT4_F32

static inline tk_layout kernel_layout(tk_layout layout)
{
    return has_group_size(layout) ? ANY_GROUPS : layout;
}

static inline int64_t block_bytes_of(tk_layout layout)
{
    return PANEL * (layouts[layout].prefix_bytes + layouts[layout].bits * K_BLOCK / 8);
}

/* Checked packed weights, and their sizes in bytes. */
typedef struct packed_shape {
    tk_layout layout;
    int64_t n, k, group_size;
    int64_t panels, blocks; /* the last of each may be short */
    int64_t group_blocks;
    int64_t header_bytes, group_bytes, panel_bytes, bytes;
    int64_t experts, expert_stride; /* 1 and 0 for a single matrix */
} packed_shape;

/* A block of a panel, by its offsets in bytes. */
typedef struct block_cursor {
    int64_t header, block;
    int64_t left; /* the blocks of its group, from this one on */
} block_cursor;

static inline block_cursor seek_block(const packed_shape *w, int64_t block)
{
    const int64_t group = w->group_blocks == 1 ? block : block / w->group_blocks;
    const int64_t header = group * w->group_bytes, within = block - group * w->group_blocks;
    return (block_cursor){header, header + w->header_bytes + within * block_bytes_of(w->layout),
                          w->group_blocks - within};
}

/* `layout` is w's kernel_layout, as a constant. */
static inline __attribute__((always_inline)) void next_block(block_cursor *at, tk_layout layout,
                                                             const packed_shape *w)
{
    at->block += block_bytes_of(layout);
    if (layouts[layout].group_blocks == 1 || --at->left == 0) {
        at->header = at->block;
        at->block += layout == ANY_GROUPS ? w->header_bytes : PANEL * layouts[layout].header_bytes;
        at->left = w->group_blocks;
    }
}

/* Checks a packing, and works out the sizes of one matrix. */
tk_status tk_shape_of_packing(packed_shape *w, const tk_packing *packing, tk_error *error);

/* The same, and checks the tensor `w` against it. */
tk_status tk_shape_of_weights(packed_shape *w, const tk_packing *packing, const view *bytes,
                              tk_error *error);

extern const tk_choice tk_layout_choices[];

/* The packing's share of a descriptor, for an argument struct of this type. */
// clang-format off
#define PACKING_ATTRIBUTES(type) \
    {"layout", "how w is packed", offsetof(type, packing.layout), TK_CHOICE, tk_layout_choices}, \
    {"n", "the outputs of w", offsetof(type, packing.n), TK_NUMBER}, \
    {"k", "its inputs", offsetof(type, packing.k), TK_NUMBER}, \
    {"group_size", "of 4-bit groups", offsetof(type, packing.group_size), TK_NUMBER}
// clang-format on

/* For key fields: the same without "none". */
#define LAYOUT_VALUES (tk_layout_choices + 1)

#endif
