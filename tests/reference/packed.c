#include "tests/reference/packed.h"

#include <math.h>

packed packed_expert(const tk_tensor *w, const tk_packing *packing, int64_t expert)
{
    return (packed){element_count(w) ? element_at(w, expert * w->shape[w->rank - 1]) : NULL,
                    (tk_layout)packing->layout, packing->n.as.integer, packing->k.as.integer,
                    packing->group_size.as.integer};
}

tk_dtype packed_dtype(tk_layout layout)
{
    switch (layout) {
    case TK_LAYOUT_INT8:
    case TK_LAYOUT_F32:
    case TK_LAYOUT_INT4_F32:
    case TK_LAYOUT_UINT4_F32:
        return TK_F32;
    case TK_LAYOUT_BF16:
    case TK_LAYOUT_INT4_BF16:
    case TK_LAYOUT_UINT4_BF16:
        return TK_BF16;
    default:
        return layout == TK_LAYOUT_MXFP4 ? TK_UINT8 : TK_F16;
    }
}

bool packed_holds_floats(tk_layout layout)
{
    return layout == TK_LAYOUT_F32 || layout == TK_LAYOUT_F16 || layout == TK_LAYOUT_BF16;
}

/* The manual's table of the layouts of ggml's types. */
typedef struct ggml_layout {
    int bits, group, prefix_bytes;
    bool has_min, has_halves;
} ggml_layout;

static const ggml_layout ggml_layouts[] = {
    [TK_LAYOUT_Q4_0] = {.bits = 4, .group = 32},
    [TK_LAYOUT_Q4_1] = {.bits = 4, .group = 32, .has_min = true},
    [TK_LAYOUT_Q5_0] = {.bits = 5, .group = 32},
    [TK_LAYOUT_Q5_1] = {.bits = 5, .group = 32, .has_min = true},
    [TK_LAYOUT_Q8_0] = {.bits = 8, .group = 32},
    [TK_LAYOUT_MXFP4] = {.bits = 4, .group = 32},
    [TK_LAYOUT_IQ4_NL] = {.bits = 4, .group = 32},
    [TK_LAYOUT_IQ4_XS] = {.bits = 4, .group = 256, .prefix_bytes = 1},
    [TK_LAYOUT_Q4_K] = {.bits = 4, .group = 256, .prefix_bytes = 2, .has_min = true},
    [TK_LAYOUT_Q5_K] = {.bits = 5, .group = 256, .prefix_bytes = 2, .has_min = true},
    [TK_LAYOUT_Q6_K] = {.bits = 6, .group = 256, .prefix_bytes = 2, .has_halves = true},
    [TK_LAYOUT_Q3_K] = {.bits = 3, .group = 256, .prefix_bytes = 2, .has_halves = true},
    [TK_LAYOUT_Q2_K] =
        {.bits = 2, .group = 256, .prefix_bytes = 2, .has_min = true, .has_halves = true},
};

static bool has_zero_points(tk_layout layout)
{
    return layout == TK_LAYOUT_UINT4_F32 || layout == TK_LAYOUT_UINT4_F16 ||
           layout == TK_LAYOUT_UINT4_BF16;
}

static bool is_of_groups(tk_layout layout)
{
    return has_zero_points(layout) || layout == TK_LAYOUT_INT4_F32 ||
           layout == TK_LAYOUT_INT4_F16 || layout == TK_LAYOUT_INT4_BF16;
}

bool packed_has_min(tk_layout layout)
{
    return ggml_layouts[layout].has_min || is_of_groups(layout);
}

bool packed_is_k_quant(tk_layout layout)
{
    return ggml_layouts[layout].group == 256 && layout != TK_LAYOUT_IQ4_XS;
}

int packed_run_length(tk_layout layout)
{
    return ggml_layouts[layout].has_halves ? 16 : 32;
}

static int scale_bytes(const packed *w)
{
    return tk_dtype_about(packed_dtype(w->layout))->bytes;
}

int packed_bits(tk_layout layout)
{
    return layout == TK_LAYOUT_INT8 ? 8 : is_of_groups(layout) ? 4 : ggml_layouts[layout].bits;
}

/* ---- Where things are. Each size is for one output, and so a sixteenth of a panel's. ---- */

static int64_t header_size(const packed *w)
{
    return w->layout == TK_LAYOUT_INT8
               ? 8
               : scale_bytes(w) + 2 * ggml_layouts[w->layout].has_min + has_zero_points(w->layout);
}

static int64_t block_size(const packed *w)
{
    return ggml_layouts[w->layout].prefix_bytes + 4 * packed_bits(w->layout);
}

static int64_t group_length(const packed *w)
{
    return w->layout == TK_LAYOUT_INT8 ? INT32_MAX
           : w->group_size             ? w->group_size
                                       : ggml_layouts[w->layout].group;
}

static uint8_t *group_at(const packed *w, int64_t n, int64_t k)
{
    if (w->layout == TK_LAYOUT_INT8)
        return w->bytes + n / 16 * 16 * (8 + (w->k + 3) / 4 * 4);
    const int64_t length = group_length(w), size = header_size(w) + length / 32 * block_size(w);
    return w->bytes + (n / 16 * (w->k / length) + k / length) * 16 * size;
}

static uint8_t *block_at(const packed *w, int64_t n, int64_t k)
{
    return group_at(w, n, k) + 16 * (header_size(w) + k % group_length(w) / 32 * block_size(w));
}

static tk_tensor entry(uint8_t *field, int64_t n, tk_dtype dtype)
{
    return (tk_tensor){field + n % 16 * tk_dtype_about(dtype)->bytes, dtype};
}

tk_tensor packed_header(const packed *w, int64_t n, int64_t k, int offset, tk_dtype dtype)
{
    return entry(group_at(w, n, k) + 16 * offset, n, dtype);
}

tk_tensor packed_prefix(const packed *w, int64_t n, int64_t k, int offset, tk_dtype dtype)
{
    return entry(block_at(w, n, k) + 16 * offset, n, dtype);
}

tk_tensor packed_float(const packed *w, int64_t n, int64_t k)
{
    return entry(w->bytes + (n / 16 * w->k + k) * 16 * scale_bytes(w), n, packed_dtype(w->layout));
}

/* Some of a code's bits: `count` of them, which are in this byte from bit `shift` up. */
typedef struct code_part {
    uint8_t *byte;
    int shift, count;
} code_part;

static code_part part_of(const packed *w, int64_t n, int64_t k, bool high)
{
    const int quad = (int)(k % 32 / 4), bits = packed_bits(w->layout);
    uint8_t *lines =
        block_at(w, n, k) + 16 * ggml_layouts[w->layout].prefix_bytes + n % 16 * 4 + k % 4;
    if (bits == 8)
        return (code_part){lines + 64 * quad, 4 * high, 4};
    if (bits < 4)
        return high ? (code_part){lines + 128 * (bits - 2), quad, bits - 2}
                    : (code_part){lines + 64 * (quad / 4), quad % 4 * 2, 2};
    if (!high || bits == 4)
        return (code_part){lines + 64 * (quad / 2), quad % 2 * 4, high ? 0 : 4};
    return bits == 5 ? (code_part){lines + 256, quad, 1}
                     : (code_part){lines + 256 + 64 * (quad / 4), quad % 4 * 2, 2};
}

static int bits_of(code_part part)
{
    return *part.byte >> part.shift & ((1 << part.count) - 1);
}

int get_code(const packed *w, int64_t n, int64_t k)
{
    const code_part low = part_of(w, n, k, false), high = part_of(w, n, k, true);
    return bits_of(low) | bits_of(high) << low.count;
}

void set_code(const packed *w, int64_t n, int64_t k, int code)
{
    const code_part low = part_of(w, n, k, false), high = part_of(w, n, k, true);
    *low.byte |= (uint8_t)(code % (1 << low.count) << low.shift);
    *high.byte |= (uint8_t)(code >> low.count << high.shift);
}

/* ---- Values ---- */

static float number(tk_tensor t)
{
    return (float)get_number(&t, 0);
}

int packed_integer(const packed *w, int64_t n, int64_t k)
{
    static const int mxfp4[8] = {0, 1, 2, 3, 4, 6, 8, 12};
    static const int iq4[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                1,    13,   25,  38,  53,  69,  89,  113};
    const int code = get_code(w, n, k);
    if (w->layout == TK_LAYOUT_IQ4_NL || w->layout == TK_LAYOUT_IQ4_XS)
        return iq4[code];
    if (w->layout == TK_LAYOUT_MXFP4)
        return code < 8 ? mxfp4[code] : -mxfp4[code - 8];
    return packed_has_min(w->layout) ? code : code - (1 << (packed_bits(w->layout) - 1));
}

int packed_sub_scale(const packed *w, int64_t n, int64_t k)
{
    const int s =
        (int)number(packed_prefix(w, n, k, (int)(k % 32 / packed_run_length(w->layout)), TK_INT8));
    return w->layout == TK_LAYOUT_Q2_K ? s & 15 : w->layout == TK_LAYOUT_Q3_K ? (s & 63) - 32 : s;
}

int packed_sub_min(const packed *w, int64_t n, int64_t k)
{
    if (w->layout == TK_LAYOUT_Q2_K)
        return (int)number(packed_prefix(w, n, k, k % 32 >= 16, TK_UINT8)) / 16;
    return (int)number(packed_prefix(w, n, k, 1, TK_INT8));
}

float packed_scale(const packed *w, int64_t n, int64_t k)
{
    const float d = number(packed_header(w, n, k, 0, packed_dtype(w->layout)));
    if (w->layout == TK_LAYOUT_MXFP4)
        return ldexpf(1, (int)d - 128);
    return ggml_layouts[w->layout].prefix_bytes ? d * (float)packed_sub_scale(w, n, k) : d;
}

static int zero_point(const packed *w, int64_t n, int64_t k)
{
    return has_zero_points(w->layout)
               ? (int)number(packed_header(w, n, k, scale_bytes(w), TK_UINT8))
               : 8;
}

float packed_min(const packed *w, int64_t n, int64_t k)
{
    if (w->group_size)
        return packed_scale(w, n, k) * (float)-zero_point(w, n, k);
    const float m = number(packed_header(w, n, k, 2, TK_F16));
    return packed_is_k_quant(w->layout) ? -(m * (float)packed_sub_min(w, n, k)) : m;
}

float packed_value(const packed *w, int64_t n, int64_t k)
{
    if (packed_holds_floats(w->layout))
        return number(packed_float(w, n, k));
    if (w->group_size)
        return (float)(get_code(w, n, k) - zero_point(w, n, k)) * packed_scale(w, n, k);
    const float scaled = (float)packed_integer(w, n, k) * packed_scale(w, n, k);
    return packed_has_min(w->layout) ? scaled + packed_min(w, n, k) : scaled;
}
