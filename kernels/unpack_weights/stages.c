/* unpack_weights's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/shared/packed_weights/decode.h"
#include "kernels/unpack_weights/unpack_stages.h"
#include "kernels/vector/transpose.h"

/* The values of one quad. `left` counts the values of k from its first to the end of the panel. */
INLINE void decode_quad(vf32 v[QUAD], tk_layout layout, const packed_shape *w, const char *panel,
                        k_block_cursor at, int quad, int part, int64_t left)
{
    const weight_format *info = &formats[w->layout];
    const char *header = panel + at.header, *k_block = panel + at.k_block;
    if (holds_floats(layout)) {
        UNROLLED
        for (int i = 0; i < QUAD; i++)
            v[i] = i < left
                       ? widen(formats[layout].dtype, k_block, (quad * QUAD + i) * PARTS + part)
                       : (vf32){0};
        return;
    }
    const vu32 levels = (vu32)levels_of(layout, k_block, quad, part);
    const int half = quad * halves_of(layout) / QUADS;
    const vi32 zero = layout == ANY_GROUPS ? zero_point_of(info, header, part)
                                           : (vi32)vu32_splat((uint32_t)formats[layout].zero);
    const vf32 scale = layout == TK_LAYOUT_INT8
                           ? widen(TK_F32, header, part)
                           : scale_of(layout, info, header, k_block, half, part);
    UNROLLED
    for (int i = 0; i < QUAD; i++) {
        v[i] = to_float((vi32)(levels >> 8 * i & 255) - zero) * scale;
        if (formats[layout].has_min && layout != ANY_GROUPS)
            v[i] += min_of(layout, info, header, k_block, half, part);
    }
}

INLINE void decode(tk_layout layout, unpacked_tile tile, const packed_shape *w, const char *panel,
                   range rows, range ks, float scale)
{
    for (int part = (int)rows.first / LANES; part * LANES < rows.end; part++) {
        k_block_cursor at = seek_k_block(w, ks.first / K_BLOCK);
        for (int64_t k = ks.first; k < ks.end; k += QUAD) {
            const int quad = (int)(k / QUAD % QUADS);
            vf32 v[QUAD];
            decode_quad(v, layout, w, panel, at, quad, part, ks.end - k);
            UNROLLED
            for (int i = 0; i < QUAD; i++)
                v[i] *= scale;
            store_columns((char *)&tile[part * LANES][k - ks.first], sizeof *tile, (vu32 *)v);
            if (quad == QUADS - 1)
                next_k_block(&at, layout, w);
        }
    }
}

/* ---- Each format's stage, and its row of the table ---- */

extern const float_row_stages FOR_TARGET(float_rows);

#define DECODER(id, ...)                                                                  \
    static void decode_##id(unpacked_tile tile, const packed_shape *w, const char *panel, \
                            range rows, range ks, float scale)                            \
    {                                                                                     \
        decode(TK_LAYOUT_##id, tile, w, panel, rows, ks, scale);                          \
    }
EACH_FORMAT(DECODER)

/* The 4-bit groups share one. */
#define ROW(id, name, family, ...)                                                                \
    {KEY_FIELD(UNPACK_LAYOUT_SHIFT, TK_LAYOUT_##id), &tk_unpack_weights_driver,                   \
     &(const unpack_stages){.decode =                                                             \
                                family##_FAMILY == GROUPS_FAMILY ? decode_INT4_F32 : decode_##id, \
                            .floats = &FOR_TARGET(float_rows)}},
// NOLINTNEXTLINE(bugprone-branch-clone): the format whose stage is shared has it either way
static const kernel kernels[] = {EACH_FORMAT(ROW)};

const kernel_table FOR_TARGET(unpack_weights) = {KEY_FIELD(UNPACK_LAYOUT_SHIFT, 63), kernels,
                                                 COUNT_OF(kernels)};
