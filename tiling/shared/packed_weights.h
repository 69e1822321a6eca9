/* The layouts of packed weights.
 *
 * A matrix is a row of panels, each of 16 outputs, so that a vector's lanes are outputs. A panel is
 * a row of groups. A group is a header and then k_blocks, each of 32 values of k:
 *
 *     header    the group's scales: fields, each with an entry for all 16 outputs
 *     k_block   a prefix, likewise, with the k_block's own scales; and then its codes
 *
 * Codes lie in lines of 64 bytes: for each output, a quad of four values of k. */
#ifndef TILING_SHARED_PACKED_WEIGHTS_H
#define TILING_SHARED_PACKED_WEIGHTS_H

#include "tiling/planner/operator.h"
#include "tiling/shared/formats.h"

enum { PANEL = 16, QUAD = 4, QUADS = K_BLOCK / QUAD, QUAD_LINE = PANEL * QUAD };

/* The header of int8 has each output's f32 scale, and then the int32 sum of its codes. */
enum { INT8_SUMS_OFFSET = 4 * PANEL };

static inline int64_t k_block_bytes_of(tk_layout layout)
{
    return PANEL * (formats[layout].prefix_bytes + formats[layout].bits * K_BLOCK / 8);
}

/* Checked packed weights, and their sizes in bytes. */
typedef struct packed_shape {
    tk_layout layout;
    int64_t n, k, group_size;
    int64_t panels, k_blocks; /* the last of each may be short */
    int64_t group_k_blocks;
    int64_t header_bytes, group_bytes, panel_bytes, bytes;
    int64_t experts, expert_stride; /* 1 and 0 for a single matrix */
} packed_shape;

/* A k_block of a panel, by its offsets in bytes. */
typedef struct k_block_cursor {
    int64_t header, k_block;
    int64_t left; /* the k_blocks of its group, from this one on */
} k_block_cursor;

static inline k_block_cursor seek_k_block(const packed_shape *w, int64_t k_block)
{
    const int64_t group = w->group_k_blocks == 1 ? k_block : k_block / w->group_k_blocks;
    const int64_t header = group * w->group_bytes, within = k_block - group * w->group_k_blocks;
    return (k_block_cursor){header, header + w->header_bytes + within * k_block_bytes_of(w->layout),
                            w->group_k_blocks - within};
}

/* `layout` is w's, or ANY_GROUPS, as a constant. */
static inline __attribute__((always_inline)) void next_k_block(k_block_cursor *at, tk_layout layout,
                                                               const packed_shape *w)
{
    at->k_block += k_block_bytes_of(layout);
    if (formats[layout].group_k_blocks == 1 || --at->left == 0) {
        at->header = at->k_block;
        at->k_block +=
            layout == ANY_GROUPS ? w->header_bytes : PANEL * formats[layout].header_bytes;
        at->left = w->group_k_blocks;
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
