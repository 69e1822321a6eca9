#include "tests/reference/numbers.h"

#include <math.h>
#include <string.h>

uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* ---- Elements ---- */

int64_t element_count(const tk_tensor *t)
{
    int64_t count = 1;
    for (int d = 0; d < t->rank; d++)
        count *= t->shape[d];
    return count;
}

void *element_at(const tk_tensor *t, int64_t number)
{
    const tk_dtype_info *type = tk_dtype_about(t->dtype);
    int64_t pack = number / type->elements;
    if (t->strided) {
        pack = 0;
        for (int d = t->rank - 1; d >= 0; number /= t->shape[d--])
            pack += number % t->shape[d] / (d == t->rank - 1 ? type->elements : 1) * t->strides[d];
    }
    return (char *)t->data + pack * type->bytes;
}

/* These two assume a little-endian machine. */
uint64_t get_bits(const tk_tensor *t, int64_t number)
{
    uint64_t bits = 0;
    memcpy(&bits, element_at(t, number), (size_t)tk_dtype_about(t->dtype)->bytes);
    return t->dtype == TK_INT4 ? bits >> number % 2 * 4 & 15 : bits;
}

void set_bits(const tk_tensor *t, int64_t number, uint64_t bits)
{
    if (t->dtype == TK_INT4)
        bits = (bits & 15) << number % 2 * 4 | get_bits(t, number ^ 1) << (number ^ 1) % 2 * 4;
    memcpy(element_at(t, number), &bits, (size_t)tk_dtype_about(t->dtype)->bytes);
}

static int64_t decode_integer(tk_dtype dtype, uint64_t bits)
{
    switch (dtype) {
    case TK_BOOL:
        return bits != 0;
    case TK_INT4:
        return (int64_t)(bits ^ 8) - 8;
    case TK_INT8:
        return (int8_t)bits;
    case TK_INT16:
        return (int16_t)bits;
    case TK_INT32:
        return (int32_t)bits;
    default:
        return (int64_t)bits;
    }
}

int64_t get_integer(const tk_tensor *t, int64_t number)
{
    return decode_integer(t->dtype, get_bits(t, number));
}

double get_number(const tk_tensor *t, int64_t number)
{
    return decode(t->dtype, get_bits(t, number));
}

void set_number(const tk_tensor *t, int64_t number, double value)
{
    set_bits(t, number, encode(t->dtype, value));
}

float get_broadcast(const tk_tensor *t, int rank, const int64_t *index)
{
    int64_t number = 0;
    for (int d = 0; d < t->rank; d++)
        number = number * t->shape[d] + index[rank - t->rank + d] % t->shape[d];
    return (float)get_number(t, number);
}

void index_of_element(int64_t *index, const tk_tensor *t, int64_t number)
{
    for (int d = t->rank - 1; d >= 0; number /= t->shape[d--])
        index[d] = number % t->shape[d];
}

float scalar_or(tk_scalar number, float unset)
{
    return number.kind == TK_UNSET  ? unset
           : number.kind == TK_REAL ? (float)number.as.real
                                    : (float)number.as.integer;
}

/* ---- Floats in IEEE's layout ---- */

typedef struct layout {
    int exponent_bits, fraction_bits;
    uint64_t largest, overflow, nan; /* codes */
} layout;

static const layout formats[] = {
    [TK_F16] = {5, 10, 0x7BFF, 0x7C00, 0x7E00},
    [TK_BF16] = {8, 7, 0x7F7F, 0x7F80, 0x7FC0},
    [TK_E4M3FN] = {4, 3, 0x7E, 0x7E, 0x7F},
    [TK_E5M2] = {5, 2, 0x7B, 0x7B, 0x7F},
};

static double decode_ieee(const layout *f, uint64_t bits)
{
    const int width = f->exponent_bits + f->fraction_bits, bias = (1 << (f->exponent_bits - 1)) - 1;
    const uint64_t one = UINT64_C(1) << f->fraction_bits, code = bits & ((1U << width) - 1);
    const int field = (int)(code / one);
    double magnitude = ldexp((double)(code % one + (field ? one : 0)),
                             (field ? field : 1) - bias - f->fraction_bits);
    if (code > f->largest)
        magnitude = code % one == 0 ? INFINITY : NAN;
    return bits >> width ? -magnitude : magnitude;
}

static uint64_t encode_ieee(const layout *f, double value)
{
    if (isnan(value))
        return f->nan;
    const int least = 2 - (1 << (f->exponent_bits - 1));
    const double magnitude = fmin(fabs(value), 0x1p200);
    const int exponent = magnitude < ldexp(1, least) ? least : ilogb(magnitude);
    const uint64_t code = ((uint64_t)(exponent - least) << f->fraction_bits) +
                          (uint64_t)rint(ldexp(magnitude, f->fraction_bits - exponent));
    return (code > f->largest ? f->overflow : code) | (uint64_t)(signbit(value) != 0)
                                                          << (f->exponent_bits + f->fraction_bits);
}

/* ---- hifloat8 ---- */

static const struct {
    int least, prefix, exponent_bits, fraction_bits;
} bands[] = {{8, 0x60, 4, 1}, {4, 0x40, 3, 2}, {2, 0x20, 2, 3}, {1, 0x10, 1, 3}, {0, 0x08, 0, 3}};

static double decode_hifloat8(int byte)
{
    const int code = byte & 0x7F;
    const double sign = byte & 0x80 ? -1 : 1;
    if (code < 8)
        return code ? sign * ldexp(1, code - 23) : byte ? NAN : 0;
    if (code == 0x6F)
        return sign * INFINITY;
    int b = 0;
    while (code < bands[b].prefix)
        b++;
    const int steps = 1 << bands[b].fraction_bits, field = (code - bands[b].prefix) / steps;
    const int size = b == 4 ? 0 : bands[b].least + field % bands[b].least;
    return sign * ldexp(1 + (double)(code % steps) / steps,
                        size && field >= bands[b].least ? -size : size);
}

static int band_of(int exponent)
{
    int b = 0;
    while ((exponent < 0 ? -exponent : exponent) < bands[b].least)
        b++;
    return b;
}

/* For a positive value that the format holds exactly. */
static int hifloat8_code(double magnitude)
{
    const int e = ilogb(magnitude), b = band_of(e), steps = 1 << bands[b].fraction_bits;
    if (e < -15)
        return e + 23;
    const int field = e < 0 ? -e : e - bands[b].least;
    return bands[b].prefix + field * steps + (int)((ldexp(magnitude, -e) - 1) * steps);
}

uint8_t encode_hifloat8(float value, bool hybrid)
{
    const double magnitude = fabs((double)value);
    const int sign = signbit(value) ? 0x80 : 0;
    if (isnan(value))
        return 0x80;
    if (magnitude < 0x1p-23)
        return 0;
    if (magnitude >= 32768)
        return (uint8_t)(sign | 0x6E);

    const int e = ilogb(magnitude);
    const int kept = e == -23 ? -1 : e < -15 ? 0 : bands[band_of(e)].fraction_bits;
    const double unit = ldexp(1, e - kept), below = floor(magnitude / unit);
    const double discarded = magnitude / unit - below;
    const bool up = hybrid && (e >= 4 || e <= -4)
                        ? floor(discarded * 16384) >= (bits_of_float(value) & 0x3FFF)
                        : discarded >= 0.5;
    return below + up == 0 ? 0 : (uint8_t)(sign | hifloat8_code((below + up) * unit));
}

/* ---- Any dtype ---- */

double decode(tk_dtype dtype, uint64_t bits)
{
    double wide;
    switch (dtype) {
    case TK_F64:
        memcpy(&wide, &bits, sizeof wide);
        return wide;
    case TK_F32:
        return float_of_bits((uint32_t)bits);
    case TK_F16:
    case TK_BF16:
    case TK_E4M3FN:
    case TK_E5M2:
        return decode_ieee(&formats[dtype], bits);
    case TK_HIFLOAT8:
        return decode_hifloat8((int)bits);
    default:
        return (double)decode_integer(dtype, bits);
    }
}

static uint64_t encode_clamped(double value, double least, double most)
{
    return isnan(value) ? 0 : (uint8_t)(int)fmin(fmax(rint(value), least), most);
}

uint64_t encode(tk_dtype dtype, double value)
{
    uint64_t wide = 0x7FF8000000000000;
    switch (dtype) {
    case TK_F64:
        if (!isnan(value))
            memcpy(&wide, &value, sizeof wide);
        return wide;
    case TK_F32:
        return isnan(value) ? 0x7FC00000 : bits_of_float((float)value);
    case TK_F16:
    case TK_BF16:
    case TK_E4M3FN:
    case TK_E5M2:
        return encode_ieee(&formats[dtype], value);
    case TK_HIFLOAT8:
        return encode_hifloat8((float)value, false);
    case TK_INT8:
        return encode_clamped(value, -128, 127);
    case TK_INT4:
        return encode_clamped(value, -8, 7) & 15;
    default:
        return (uint64_t)(int64_t)value;
    }
}
