/* pack_weights's stages, and the table from its keys to them. Lanes are outputs throughout. */
#define COMPACT_IF_PORTABLE
#include "kernels/pack_weights/from_ggml.h"

/* The values of k that a tile really has. */
INLINE int64_t depth_of(const pack_tile *tile)
{
    return min64(tile->count * K_BLOCK, tile->w->k - tile->first * K_BLOCK);
}

/* ---- Codes ---- */

INLINE void pack_int8(packer *p, const pack_tile *tile)
{
    const int64_t quads = ceil_div(depth_of(tile), QUAD);
    vi32 sums = (vi32)vu8_load(p->panel + INT8_SUMS_OFFSET, p->part);
    for (int64_t first = 0; first < quads; first += 4) {
        vu32 words[4];
        read_words(words, p, QUAD * first, 4);
        UNROLLED
        for (int i = 0; i < 4; i++) {
            sums = vi32_add_quads(sums, (vi8)words[i]);
            if (first + i < quads)
                vu8_store(p->panel + p->at.block + (first + i) * QUAD_LINE, p->part,
                          (vu8)words[i] ^ 0x80);
        }
    }
    vu8_store(p->panel + INT8_SUMS_OFFSET, p->part, (vu8)sums);
}

INLINE void pack_groups(packer *p, const pack_tile *tile)
{
    for (int64_t b = 0; b < tile->count; b++, next_block(&p->at, ANY_GROUPS, tile->w)) {
        vu32 codes[QUADS];
        read_words(codes, p, b * K_BLOCK, QUADS);
        put_codes(ANY_GROUPS, p, codes);
    }
}

static bool fit_4_bits(const char *codes, int64_t count)
{
    vu8 seen = {0};
    spare room;
    EACH_STEP(s, count, VECTOR_BYTES, { seen |= vu8_load(step_source(&room, codes, 1, s), 0); });
    return !vu8_any((vu8)(seen > 15));
}

/* ---- Floats ---- */

INLINE void keep_floats(tk_dtype dtype, const packer *p, const pack_tile *tile)
{
    const int64_t depth = depth_of(tile), size = dtype_bytes(dtype);
    for (int64_t first = 0; first < depth; first += 4) {
        vf32 v[4];
        vu8 narrowed[4];
        read_words((vu32 *)v, p, 4 * first, 4);
        narrow(dtype, v, narrowed);
        UNROLLED
        for (int i = 0; i < 4; i++)
            if (first + i < depth)
                memcpy(p->panel + p->at.block + ((first + i) * PANEL + p->part * LANES) * size,
                       (const char *)narrowed + i * LANES * size, (size_t)(LANES * size));
    }
}

/* The two roundings are ggml's. A value times its multiplier is at most 127, or 8. */
INLINE vu32 q8_0_code(vf32 v)
{
    const vi32 whole = __builtin_convertvector(v, vi32);
    const vf32 rest = v - to_float(whole);
    return (vu32)(whole - (rest >= 0.5f) + (rest <= -0.5f) + 128);
}

INLINE vu32 q4_0_code(vf32 v)
{
    return (vu32) __builtin_convertvector(vf32_min(v + 8.5f, vf32_splat(15)), vi32);
}

/* A block that is not finite gets the scale NaN, and one too small to invert the codes of 0. */
INLINE void quantise_block(tk_layout layout, const packer *p, int64_t offset)
{
    vf32 v[K_BLOCK];
    read_words((vu32 *)v, p, offset, K_BLOCK);
    vf32 extreme = v[0]; /* the first value of the largest magnitude */
    for (int k = 1; k < K_BLOCK; k++)
        extreme = (vf32)SELECT(vi32, magnitude_bits(v[k]) > magnitude_bits(extreme), v[k], extreme);
    const vi32 finite = magnitude_bits(extreme) < F32_INFINITY;
    const vf32 d = layout == TK_LAYOUT_Q8_0 ? (vf32)magnitude_bits(extreme) / 127 : extreme / -8;
    const vf32 multiplier = 1 / d;
    const vi32 usable = finite & (magnitude_bits(multiplier) < F32_INFINITY);
    put_floats(TK_F16, p->panel + p->at.header, p->part,
               (vf32)SELECT(vi32, finite, d, vu32_splat(F32_NAN)));

    vu32 codes[QUADS];
    for (int q = 0; q < QUADS; q++) {
        codes[q] = (vu32){0};
        UNROLLED
        for (int i = 0; i < QUAD; i++) {
            const vf32 scaled = (vf32)((vi32)(v[QUAD * q + i] * multiplier) & usable);
            codes[q] |= (layout == TK_LAYOUT_Q8_0 ? q8_0_code(scaled) : q4_0_code(scaled)) << 8 * i;
        }
    }
    put_codes(layout, p, codes);
}

/* ---- One list makes both the functions and the table's rows ---- */

INLINE void pack(tk_layout layout, weight_form form, const pack_tile *tile)
{
    for (int part = 0; part < PARTS; part++) {
        packer p = {tile->panel, seek_block(tile->w, tile->first), part,
                    tile->rows + part * LANES * tile->stride, tile->stride};
        if (form == FROM_GGML) {
            pack_ggml(layout, &p, tile);
        } else if (layout == TK_LAYOUT_INT8) {
            pack_int8(&p, tile);
        } else if (form == FROM_CODES) {
            pack_groups(&p, tile);
        } else if (holds_floats(layout)) {
            keep_floats(layouts[layout].dtype, &p, tile);
        } else {
            for (int64_t b = 0; b < tile->count; b++, next_block(&p.at, layout, tile->w))
                quantise_block(layout, &p, b * K_BLOCK * 4);
        }
    }
}

// clang-format off
#define EACH_STAGE(X) \
    X(F32, FLOATS) X(F16, FLOATS) X(BF16, FLOATS) X(Q4_0, FLOATS) X(Q8_0, FLOATS) \
    X(Q4_0, GGML) X(Q4_1, GGML) X(Q5_0, GGML) X(Q5_1, GGML) X(Q8_0, GGML) X(MXFP4, GGML) \
    X(Q4_K, GGML) X(Q5_K, GGML) X(Q6_K, GGML) X(INT8, CODES) X(INT4_F32, CODES)
// clang-format on

extern const float_row_stages FOR_TARGET(float_rows);
extern const row_quant_stages FOR_TARGET(f32_quantiser);

#define STAGE(layout, form)                                   \
    static void pack_##layout##_##form(const pack_tile *tile) \
    {                                                         \
        pack(TK_LAYOUT_##layout, FROM_##form, tile);          \
    }                                                         \
    static const pack_stages layout##_##form = {              \
        pack_##layout##_##form, fit_4_bits, &FOR_TARGET(float_rows), &FOR_TARGET(f32_quantiser)};
EACH_STAGE(STAGE)

#define ROW_FOR(layout, form, stages) \
    {PACK_KEY(TK_LAYOUT_##layout, FROM_##form), &tk_pack_weights_driver, &(stages)},
#define ROW(layout, form) ROW_FOR(layout, form, layout##_##form)
#define GROUPS_ROW(layout) ROW_FOR(layout, CODES, INT4_F32_CODES)

// clang-format off
static const kernel kernels[] = {
    EACH_STAGE(ROW)
    ROW_FOR(INT8, FLOATS, INT8_CODES) /* the driver makes the codes */
    GROUPS_ROW(INT4_F16) GROUPS_ROW(INT4_BF16)
    GROUPS_ROW(UINT4_F32) GROUPS_ROW(UINT4_F16) GROUPS_ROW(UINT4_BF16)
};
// clang-format on

const kernel_table FOR_TARGET(pack_weights) = {PACK_KEY(63, 3), kernels, COUNT_OF(kernels)};
