/* unpack_weights's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/shared/packed_weights/decode.h"
#include "kernels/unpack_weights/unpack_stages.h"
#include "kernels/vector/transpose.h"

/* The values of one quad. `left` counts the values of k from its first to the end of the panel. */
INLINE void decode_quad(vf32 v[QUAD], tk_layout layout, const packed_shape *w, const char *panel,
                        block_cursor at, int quad, int part, int64_t left)
{
    const layout_info *info = &layouts[w->layout];
    const char *header = panel + at.header, *block = panel + at.block;
    if (holds_floats(layout)) {
        UNROLLED
        for (int i = 0; i < QUAD; i++)
            v[i] = i < left ? widen(layouts[layout].dtype, block, (quad * QUAD + i) * PARTS + part)
                            : (vf32){0};
        return;
    }
    const vu32 codes = (vu32)codes_of(layout, block, quad, part);
    const vi32 zero = layout == ANY_GROUPS ? zero_point_of(info, header, part)
                                           : (vi32)vu32_splat((uint32_t)layouts[layout].zero);
    const vf32 scale =
        layout == TK_LAYOUT_INT8
            ? widen(TK_F32, header, part)
            : scale_of(layout, info, header, block, layout == TK_LAYOUT_Q6_K ? quad / 4 : 0, part);
    UNROLLED
    for (int i = 0; i < QUAD; i++) {
        v[i] = to_float((vi32)(codes >> 8 * i & 255) - zero) * scale;
        if (layouts[layout].has_min && layout != ANY_GROUPS)
            v[i] += min_of(layout, info, header, block, part);
    }
}

INLINE void decode(tk_layout layout, unpacked_tile tile, const packed_shape *w, const char *panel,
                   range rows, range ks, float scale)
{
    for (int part = (int)rows.first / LANES; part * LANES < rows.end; part++) {
        block_cursor at = seek_block(w, ks.first / K_BLOCK);
        for (int64_t k = ks.first; k < ks.end; k += QUAD) {
            const int quad = (int)(k / QUAD % QUADS);
            vf32 v[QUAD];
            decode_quad(v, layout, w, panel, at, quad, part, ks.end - k);
            UNROLLED
            for (int i = 0; i < QUAD; i++)
                v[i] *= scale;
            store_columns((char *)&tile[part * LANES][k - ks.first], sizeof *tile, (vu32 *)v);
            if (quad == QUADS - 1)
                next_block(&at, layout, w);
        }
    }
}

/* ---- One list makes both the functions and the table's rows ---- */

// clang-format off
#define EACH_STAGE(X) \
    X(INT8) X(F32) X(F16) X(BF16) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(MXFP4) \
    X(Q4_K) X(Q5_K) X(Q6_K) X(INT4_F32)
// clang-format on

extern const float_row_stages FOR_TARGET(float_rows);

#define STAGE(layout)                                                                         \
    static void decode_##layout(unpacked_tile tile, const packed_shape *w, const char *panel, \
                                range rows, range ks, float scale)                            \
    {                                                                                         \
        decode(TK_LAYOUT_##layout, tile, w, panel, rows, ks, scale);                          \
    }                                                                                         \
    static const unpack_stages stages_##layout = {decode_##layout, &FOR_TARGET(float_rows)};
EACH_STAGE(STAGE)

#define ROW_FOR(layout, stages) \
    {KEY_FIELD(UNPACK_LAYOUT_SHIFT, TK_LAYOUT_##layout), &tk_unpack_weights_driver, &(stages)},
#define ROW(layout) ROW_FOR(layout, stages_##layout)
#define GROUPS_ROW(layout) ROW_FOR(layout, stages_INT4_F32)

// clang-format off
static const kernel kernels[] = {
    EACH_STAGE(ROW)
    GROUPS_ROW(INT4_F16) GROUPS_ROW(INT4_BF16)
    GROUPS_ROW(UINT4_F32) GROUPS_ROW(UINT4_F16) GROUPS_ROW(UINT4_BF16)
};
// clang-format on

const kernel_table FOR_TARGET(unpack_weights) = {KEY_FIELD(UNPACK_LAYOUT_SHIFT, 63), kernels,
                                                 COUNT_OF(kernels)};
