/* pack_weights's stages, and the table from its keys to them. Lanes are outputs throughout. */
#define COMPACT_IF_PORTABLE
#include "kernels/pack_weights/from_ggml.h"
#include "kernels/pack_weights/search.h"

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
                vu8_store(p->panel + p->at.k_block + (first + i) * QUAD_LINE, p->part,
                          (vu8)words[i] ^ 0x80);
        }
    }
    vu8_store(p->panel + INT8_SUMS_OFFSET, p->part, (vu8)sums);
}

INLINE void pack_groups(packer *p, const pack_tile *tile)
{
    for (int64_t b = 0; b < tile->count; b++, next_k_block(&p->at, ANY_GROUPS, tile->w)) {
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
                memcpy(p->panel + p->at.k_block + ((first + i) * PANEL + p->part * LANES) * size,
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
    const vf32 extreme = extreme_of(v, K_BLOCK);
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

/* ---- Each format's stages, and their rows of the table ---- */

INLINE void pack(tk_layout layout, weight_form form, const pack_tile *tile)
{
    for (int part = 0; part < PARTS; part++) {
        packer p = {tile->panel, seek_k_block(tile->w, tile->first), part,
                    tile->rows + part * LANES * tile->stride, tile->stride};
        if (form == FROM_GGML) {
            pack_ggml(layout, &p, tile);
        } else if (layout == TK_LAYOUT_INT8) {
            pack_int8(&p, tile);
        } else if (form == FROM_CODES) {
            pack_groups(&p, tile);
        } else if (holds_floats(layout)) {
            keep_floats(formats[layout].dtype, &p, tile);
        } else if (formats[layout].searches) {
            for (int64_t b = 0; b < tile->count; b += formats[layout].group_k_blocks)
                search_group(layout, &p, b * K_BLOCK * 4, tile->w);
        } else {
            for (int64_t b = 0; b < tile->count; b++, next_k_block(&p.at, layout, tile->w))
                quantise_block(layout, &p, b * K_BLOCK * 4);
        }
    }
}

extern const float_row_stages FOR_TARGET(float_rows);
extern const row_quant_stages FOR_TARGET(f32_quantiser);

#define PACKER(form, id, family)                          \
    static void pack_##id##_##form(const pack_tile *tile) \
    {                                                     \
        pack(TK_LAYOUT_##id, FROM_##form, tile);          \
    }
#define PACKERS(id, name, family, sources, ...) EACH_SOURCE(sources, PACKER, id, family)
EACH_FORMAT(PACKERS)

/* The 4-bit groups share one stage, and for int8 the driver turns floats into codes. */
#define ROW(form, id, family)                                                     \
    {PACK_KEY(TK_LAYOUT_##id, FROM_##form), &tk_pack_weights_driver,              \
     &(const pack_stages){.pack = (family) == GROUPS_FAMILY ? pack_INT4_F32_CODES \
                                  : (family) == ROWS_FAMILY ? pack_INT8_CODES     \
                                                            : pack_##id##_##form, \
                          .fit_4_bits = fit_4_bits,                               \
                          .floats = &FOR_TARGET(float_rows),                      \
                          .quantiser = &FOR_TARGET(f32_quantiser)}},
#define TABLE_ROWS(id, name, family, sources, ...) EACH_SOURCE(sources, ROW, id, family##_FAMILY)
// NOLINTNEXTLINE(bugprone-branch-clone): the format whose stage is shared has it either way
static const kernel kernels[] = {EACH_FORMAT(TABLE_ROWS)};

const kernel_table FOR_TARGET(pack_weights) = {PACK_KEY(63, 3), kernels, COUNT_OF(kernels)};
