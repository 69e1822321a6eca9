#include <math.h>
#include <stdlib.h>

#include "tests/reference/packed.h"
#include "tests/reference/reference.h"
#include "tests/reference/scale_search.h"

/* One output. Those that fill up the last panel are made from zeros. */
typedef struct output {
    const tk_pack_weights_args *args;
    packed w;
    int64_t n;
    int64_t row; /* through all the experts; -1 for one of zeros */
} output;

static int64_t columns_of(const output *o, const tk_tensor *t)
{
    return t->rank == o->args->weight->rank ? t->shape[t->rank - 1] : 1;
}

static uint64_t bits_at(const output *o, const tk_tensor *t, int64_t column)
{
    return o->row < 0 ? 0 : get_bits(t, o->row * columns_of(o, t) + column);
}

static float value_at(const output *o, const tk_tensor *t, int64_t column)
{
    return (float)decode(t->dtype, bits_at(o, t, column));
}

static void put(tk_tensor entry, uint64_t bits)
{
    set_bits(&entry, 0, bits);
}

/* ---- Codes ---- */

static void pack_int8(const output *o)
{
    const tk_tensor *weight = o->args->weight;
    const int64_t k = o->w.k;
    float *values = calloc((size_t)k + 4, sizeof *values);
    for (int64_t i = 0; values && i < k; i++)
        values[i] = value_at(o, weight, i);
    const float absmax = reference_absmax(values, k, (tk_scalar){0}, (tk_scalar){0});
    const float scale = o->args->scales ? value_at(o, o->args->scales, 0)
                        : o->row < 0    ? 0
                                        : absmax / 127;
    int64_t sum = 0;
    for (int64_t i = 0; values && i < (k + 3) / 4 * 4; i++) {
        const uint64_t bits =
            encode(TK_INT8, o->args->scales ? values[i] : values[i] * (127 / absmax));
        const int code = (int)((bits + 128) & 255) - 128;
        set_code(&o->w, o->n, i, code + 128);
        sum += code;
    }
    put(packed_header(&o->w, o->n, 0, 0, TK_F32), encode(TK_F32, scale));
    put(packed_header(&o->w, o->n, 0, 4, TK_INT32), (uint64_t)sum);
    free(values);
}

static void pack_groups(const output *o)
{
    const tk_tensor *scales = o->args->scales, *zero_points = o->args->zero_points;
    for (int64_t k = 0; k < o->w.k; k++) {
        const int64_t group = k / o->w.group_size;
        set_code(&o->w, o->n, k, (int)bits_at(o, o->args->weight, k));
        put(packed_header(&o->w, o->n, k, 0, scales->dtype), bits_at(o, scales, group));
        if (zero_points)
            put(packed_header(&o->w, o->n, k, tk_dtype_about(scales->dtype)->bytes, TK_UINT8),
                bits_at(o, zero_points, group));
    }
}

/* ---- Floats ---- */

static void quantise_block(const output *o, int64_t first)
{
    const bool eight = o->w.layout == TK_LAYOUT_Q8_0;
    float v[32], extreme = value_at(o, o->args->weight, first);
    bool finite = true;
    for (int i = 0; i < 32; i++) {
        v[i] = value_at(o, o->args->weight, first + i);
        finite &= isfinite(v[i]) != 0;
        extreme = fabsf(v[i]) > fabsf(extreme) ? v[i] : extreme;
    }
    const float d = !finite ? NAN : eight ? fabsf(extreme) / 127 : extreme / -8;
    put(packed_header(&o->w, o->n, first, 0, TK_F16), encode(TK_F16, d));
    for (int i = 0; i < 32; i++) {
        const float scaled = isfinite(1 / d) ? v[i] * (1 / d) : 0;
        set_code(&o->w, o->n, first + i,
                 eight ? (int)roundf(scaled) + 128 : (int)fminf(scaled + 8.5f, 15));
    }
}

static void search_output(const output *o)
{
    const int length = tk_layout_about(o->w.layout)->block_length;
    for (int64_t first = 0; first < o->w.k; first += length) {
        float v[256];
        for (int i = 0; i < length; i++)
            v[i] = value_at(o, o->args->weight, first + i);
        search_group(&o->w, o->n, first, v);
    }
}

/* ---- ggml's bytes ---- */

static int ggml_code(tk_layout layout, const uint8_t *b, int i)
{
    const int j = i / 32, l = i % 32;
    switch (layout) {
    case TK_LAYOUT_Q8_0:
        return (int8_t)b[2 + i] + 128;
    case TK_LAYOUT_Q4_K:
        return b[16 + 32 * (j / 2) + l] >> j % 2 * 4 & 15;
    case TK_LAYOUT_Q5_K:
        return (b[48 + 32 * (j / 2) + l] >> j % 2 * 4 & 15) + 16 * (b[16 + l] >> j & 1);
    case TK_LAYOUT_Q6_K:
        return (b[64 * (j / 4) + 32 * (j % 2) + l] >> j % 4 / 2 * 4 & 15) +
               16 * (b[128 + 32 * (j / 4) + l] >> j % 4 * 2 & 3);
    case TK_LAYOUT_Q3_K:
        return (b[32 + 32 * (j / 4) + l] >> j % 4 * 2 & 3) + 4 * (b[l] >> j & 1);
    case TK_LAYOUT_Q2_K:
        return b[16 + 32 * (j / 4) + l] >> j % 4 * 2 & 3;
    case TK_LAYOUT_IQ4_XS:
        return b[8 + 16 * j + l % 16] >> l / 16 * 4 & 15;
    default:
        break;
    }
    const int head = layout == TK_LAYOUT_MXFP4 ? 1 : packed_has_min(layout) ? 4 : 2;
    const bool five = layout == TK_LAYOUT_Q5_0 || layout == TK_LAYOUT_Q5_1;
    return (b[head + 4 * five + i % 16] >> i / 16 * 4 & 15) +
           (five ? 16 * (b[head + i / 8] >> i % 8 & 1) : 0);
}

/* Byte `field` of the prefix of block j. */
static int ggml_prefix(tk_layout layout, const uint8_t *b, int j, int field)
{
    const uint8_t *s = b + 4;
    const int run = 2 * j + field;
    switch (layout) {
    case TK_LAYOUT_Q6_K:
        return b[192 + run];
    case TK_LAYOUT_Q3_K:
        return (b[96 + run % 8] >> run / 8 * 4 & 15) + 16 * (b[104 + run % 4] >> run / 4 * 2 & 3);
    case TK_LAYOUT_Q2_K:
        return b[run];
    case TK_LAYOUT_IQ4_XS:
        return (s[j / 2] >> j % 2 * 4 & 15) + 16 * (b[2 + j / 4] >> j % 4 * 2 & 3) - 32;
    default:
        return j < 4 ? s[j + 4 * field] & 63
                     : (s[j + 4] >> 4 * field & 15) | s[j - 4 + 4 * field] >> 6 << 4;
    }
}

static void pack_ggml_group(const output *o, const uint8_t *b, int64_t first, int length)
{
    const packed *w = &o->w;
    const uint8_t *d = b + (w->layout == TK_LAYOUT_Q6_K   ? 208
                            : w->layout == TK_LAYOUT_Q3_K ? 108
                            : w->layout == TK_LAYOUT_Q2_K ? 80
                                                          : 0);
    put(packed_header(w, o->n, first, 0, packed_dtype(w->layout)), d[0] | d[1] << 8);
    if (packed_has_min(w->layout))
        put(packed_header(w, o->n, first, 2, TK_F16), d[2] | d[3] << 8);
    for (int i = 0; i < length; i++)
        set_code(w, o->n, first + i, ggml_code(w->layout, b, i));
    for (int j = 0; length == 256 && j < 8; j++)
        for (int field = 0; field <= packed_is_k_quant(w->layout); field++)
            put(packed_prefix(w, o->n, first + 32 * j, field, TK_UINT8),
                (uint8_t)ggml_prefix(w->layout, b, j, field));
}

static void pack_ggml(const output *o)
{
    const int length = tk_layout_about(o->w.layout)->block_length;
    for (int64_t k = 0; k < o->w.k; k += length) {
        const int64_t size = columns_of(o, o->args->weight) / (o->w.k / length);
        uint8_t bytes[256] = {0};
        for (int64_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)bits_at(o, o->args->weight, k / length * size + i);
        pack_ggml_group(o, bytes, k, length);
    }
}

static void pack_output(const output *o)
{
    const tk_layout layout = o->w.layout;
    if (layout == TK_LAYOUT_INT8) {
        pack_int8(o);
    } else if (o->args->scales) {
        pack_groups(o);
    } else if (o->args->source) {
        pack_ggml(o);
    } else if (packed_holds_floats(layout)) {
        for (int64_t k = 0; k < o->w.k; k++)
            put(packed_float(&o->w, o->n, k),
                encode(packed_dtype(layout), value_at(o, o->args->weight, k)));
    } else if (layout != TK_LAYOUT_Q4_0 && layout != TK_LAYOUT_Q8_0) {
        search_output(o);
    } else {
        for (int64_t k = 0; k < o->w.k; k += 32)
            quantise_block(o, k);
    }
}

void reference_pack_weights(const void *arguments)
{
    const tk_pack_weights_args *args = arguments;
    tk_packing packing;
    tk_packing_of(args, &packing, NULL);
    const int64_t facts[] = {packing.layout, packing.n.as.integer, packing.k.as.integer,
                             packing.group_size.as.integer};
    for (int i = 0; args->packing && i < 4; i++)
        set_bits(args->packing, i, (uint64_t)facts[i]);
    for (int64_t i = 0; i < element_count(args->packed); i++)
        set_bits(args->packed, i, 0);
    for (int64_t e = 0; e < (args->weight->rank == 3 ? args->weight->shape[0] : 1); e++) {
        const packed w = packed_expert(args->packed, &packing, e);
        for (int64_t n = 0; n < (w.n + 15) / 16 * 16; n++)
            pack_output(&(const output){args, w, n, n < w.n ? e * w.n + n : -1});
    }
}
