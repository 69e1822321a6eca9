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

static bool has_f16_min(tk_layout layout)
{
    return layout == TK_LAYOUT_Q4_1 || layout == TK_LAYOUT_Q5_1 || layout == TK_LAYOUT_Q4_K ||
           layout == TK_LAYOUT_Q5_K;
}

bool packed_has_min(tk_layout layout)
{
    return has_f16_min(layout) || layout >= TK_LAYOUT_INT4_F32;
}

static bool has_prefix(tk_layout layout)
{
    return layout == TK_LAYOUT_Q4_K || layout == TK_LAYOUT_Q5_K || layout == TK_LAYOUT_Q6_K;
}

static int scale_bytes(const packed *w)
{
    return tk_dtype_about(packed_dtype(w->layout))->bytes;
}

static int code_bits(tk_layout layout)
{
    return layout == TK_LAYOUT_INT8 || layout == TK_LAYOUT_Q8_0                               ? 8
           : layout == TK_LAYOUT_Q6_K                                                         ? 6
           : layout == TK_LAYOUT_Q5_0 || layout == TK_LAYOUT_Q5_1 || layout == TK_LAYOUT_Q5_K ? 5
                                                                                              : 4;
}

/* ---- Where things are. Each size is for one output, and so a sixteenth of a panel's. ---- */

static int64_t header_size(const packed *w)
{
    return w->layout == TK_LAYOUT_INT8
               ? 8
               : scale_bytes(w) + 2 * has_f16_min(w->layout) + (w->layout >= TK_LAYOUT_UINT4_F32);
}

static int64_t block_size(const packed *w)
{
    return 2 * has_prefix(w->layout) + 4 * code_bits(w->layout);
}

static int64_t group_length(const packed *w)
{
    return w->layout == TK_LAYOUT_INT8 ? INT32_MAX
           : w->group_size             ? w->group_size
           : has_prefix(w->layout)     ? 256
                                       : 32;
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
    const int quad = (int)(k % 32 / 4), bits = code_bits(w->layout);
    uint8_t *lines = block_at(w, n, k) + 32 * has_prefix(w->layout) + n % 16 * 4 + k % 4;
    if (bits == 8)
        return (code_part){lines + 64 * quad, 4 * high, 4};
    if (!high || bits == 4)
        return (code_part){lines + 64 * (quad / 2), quad % 2 * 4, high ? 0 : 4};
    return bits == 5 ? (code_part){lines + 256, quad, 1}
                     : (code_part){lines + 256 + 64 * (quad / 4), quad % 4 * 2, 2};
}

int get_code(const packed *w, int64_t n, int64_t k)
{
    const code_part low = part_of(w, n, k, false), high = part_of(w, n, k, true);
    return (*low.byte >> low.shift & 15) | (*high.byte >> high.shift & ((1 << high.count) - 1))
                                               << 4;
}

void set_code(const packed *w, int64_t n, int64_t k, int code)
{
    const code_part low = part_of(w, n, k, false), high = part_of(w, n, k, true);
    *low.byte |= (uint8_t)((code & 15) << low.shift);
    *high.byte |= (uint8_t)(code >> 4 << high.shift);
}

/* ---- Values ---- */

static float number(tk_tensor t)
{
    return (float)get_number(&t, 0);
}

int packed_integer(const packed *w, int64_t n, int64_t k)
{
    static const int mxfp4[8] = {0, 1, 2, 3, 4, 6, 8, 12};
    const int code = get_code(w, n, k);
    if (w->layout == TK_LAYOUT_MXFP4)
        return code < 8 ? mxfp4[code] : -mxfp4[code - 8];
    return packed_has_min(w->layout) ? code : code - (1 << (code_bits(w->layout) - 1));
}

float packed_scale(const packed *w, int64_t n, int64_t k)
{
    const float d = number(packed_header(w, n, k, 0, packed_dtype(w->layout)));
    if (w->layout == TK_LAYOUT_MXFP4)
        return ldexpf(1, (int)d - 128);
    return has_prefix(w->layout)
               ? d * number(packed_prefix(w, n, k, w->layout == TK_LAYOUT_Q6_K && k % 32 >= 16,
                                          TK_INT8))
               : d;
}

static int zero_point(const packed *w, int64_t n, int64_t k)
{
    return w->layout >= TK_LAYOUT_UINT4_F32
               ? (int)number(packed_header(w, n, k, scale_bytes(w), TK_UINT8))
               : 8;
}

float packed_min(const packed *w, int64_t n, int64_t k)
{
    if (w->group_size)
        return packed_scale(w, n, k) * (float)-zero_point(w, n, k);
    const float m = number(packed_header(w, n, k, 2, TK_F16));
    return has_prefix(w->layout) ? -(m * number(packed_prefix(w, n, k, 1, TK_INT8))) : m;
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
