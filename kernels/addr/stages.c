/* addr's stages, and the table from its keys to them. */
#include "kernels/addr/addr_stages.h"

#include "kernels/shared/short_rows/repeat.h"
#include "kernels/vector/convert.h"

enum { PREFETCH_BYTES = 8192 };

/* ---- Arithmetic on a vector of any dtype. f16 and bf16 are worked on as f32 ---- */

INLINE bool works_as_f32(tk_dtype dtype)
{
    return FLOAT_DTYPES >> dtype & 1;
}

/* Bytes have no multiply. That of halves gives the even ones, and with a shift the odd. */
INLINE vu8 multiply_bytes(vu8 a, vu8 b)
{
    return (vu8)(((vu16)a * (vu16)b & 0xFF) | ((vu16)a >> 8) * ((vu16)b & 0xFF00));
}

/* For bool, the least of some bytes is true if all of them are, and 1 if one of them is 1. */
INLINE vu8 multiply(tk_dtype dtype, vu8 a, vu8 b)
{
    return works_as_f32(dtype) ? (vu8)((vf32)a * (vf32)b)
           : dtype == TK_F64   ? (vu8)((vf64)a * (vf64)b)
           : dtype == TK_INT64 ? (vu8)((vu64)a * (vu64)b)
           : dtype == TK_INT32 ? (vu8)((vu32)a * (vu32)b)
           : dtype == TK_INT16 ? (vu8)((vu16)a * (vu16)b)
           : dtype == TK_INT8  ? multiply_bytes(a, b)
                               : vu8_min(a, b);
}

INLINE vu8 add(tk_dtype dtype, vu8 a, vu8 b)
{
    return works_as_f32(dtype) ? (vu8)((vf32)a + (vf32)b)
           : dtype == TK_F64   ? (vu8)((vf64)a + (vf64)b)
           : dtype == TK_INT64 ? (vu8)((vu64)a + (vu64)b)
           : dtype == TK_INT32 ? (vu8)((vu32)a + (vu32)b)
           : dtype == TK_INT16 ? (vu8)((vu16)a + (vu16)b)
           : dtype == TK_INT8  ? a + b
                               : a | b;
}

INLINE vu8 splat_coefficient(tk_dtype dtype, coefficient c)
{
    return works_as_f32(dtype) ? (vu8)vf32_splat(c.f32) : splat_bits(dtype_bytes(dtype), c.integer);
}

INLINE vu8 load(tk_dtype dtype, const void *run, int k)
{
    return dtype == TK_BF16      ? (vu8)widen_alternate_bf16(run, k / 2, k % 2)
           : works_as_f32(dtype) ? (vu8)widen(dtype, run, k)
                                 : vu8_load(run, k);
}

/* ---- A step ---- */

/* The constants that make one kernel's loop out of the template. */
typedef struct variant {
    tk_dtype dtype;
    bool with_beta, with_alpha;
    addr_form form;
    bool unit_beta, in_place;
} variant;

/* A step is four vectors of working values, or else has as many elements as the usual one. */
INLINE int working_vectors(tk_dtype dtype)
{
    return works_as_f32(dtype) ? 4 : (int)min64(4, dtype_bytes(dtype));
}

INLINE int64_t step_length(tk_dtype dtype)
{
    return dtype_bytes(dtype) == 8 ? STEP / 2 : STEP;
}

typedef struct row {
    const char *input, *vec1, *vec2;
    int64_t input_wrap; /* 0 if `input` is one step's worth of copies of the row's element */
    vu8 beta, alpha;
    vu8 factor; /* the element of the vector that does not run along the row; with alpha, if vec1 */
} row;

INLINE void canonical_f64(vu8 v[4])
{
    const vf64 sum = ((vf64)v[0] + (vf64)v[1]) + ((vf64)v[2] + (vf64)v[3]);
    if (__builtin_expect(!vu8_any((vu8)(sum != sum)), 1)) // NOLINT(misc-redundant-expression)
        return;
    UNROLLED
    for (int k = 0; k < 4; k++) {
        const vi64 nan = ((vi64)v[k] & INT64_MAX) > 0x7FF0000000000000;
        v[k] = SELECT(vu8, nan, splat_bits(8, 0x7FF8000000000000), v[k]);
    }
}

INLINE void narrow_step(tk_dtype dtype, vu8 step_values[4])
{
    vf32 v[4] = {(vf32)step_values[0], (vf32)step_values[1], (vf32)step_values[2],
                 (vf32)step_values[3]};
    if (dtype != TK_BF16) {
        narrow(dtype, v, step_values);
        return;
    }
    settle_nans(v);
    step_values[0] = (vu8)narrow_alternate_bf16((vu32)v[0], (vu32)v[1]);
    step_values[1] = (vu8)narrow_alternate_bf16((vu32)v[2], (vu32)v[3]);
}

INLINE void compute(variant is, const row *r, step s, vu8 out[4])
{
    const int64_t size = dtype_bytes(is.dtype);
    spare room[3];
    const void *input = is.with_beta
                            ? step_read(&room[0], r->input + (s.at * size & r->input_wrap), size, s)
                            : NULL;
    const void *vec1 =
        is.with_alpha && is.form != VEC2_ALONG ? step_source(&room[1], r->vec1, size, s) : NULL;
    const void *vec2 =
        is.with_alpha && is.form != VEC1_ALONG ? step_source(&room[2], r->vec2, size, s) : NULL;
    if (is.with_beta)
        prefetch(TO_L2, input, PREFETCH_BYTES, s.whole * size);

    UNROLLED
    for (int k = 0; k < working_vectors(is.dtype); k++) {
        out[k] = vu8_splat(0);
        if (is.with_alpha) {
            const vu8 left = is.form == VEC2_ALONG
                                 ? r->factor
                                 : multiply(is.dtype, r->alpha, load(is.dtype, vec1, k));
            out[k] = multiply(is.dtype, left,
                              is.form == VEC1_ALONG ? r->factor : load(is.dtype, vec2, k));
        }
        if (is.with_beta) {
            const vu8 given = load(is.dtype, input, k);
            const vu8 scaled = is.unit_beta ? given : multiply(is.dtype, r->beta, given);
            out[k] = is.with_alpha ? add(is.dtype, scaled, out[k]) : scaled;
        }
    }
    if (works_as_f32(is.dtype))
        narrow_step(is.dtype, out);
    else if (is.dtype == TK_F64)
        canonical_f64(out);
}

/* ---- Rows ---- */

/* As with EACH_STEP, the last step moves back over the one before it. Since the input may be the
 * output, both are computed before either is written. Streaming starts at a line's edge. */
INLINE void update_row(variant is, const row *r, char *to, int64_t count, bool streaming)
{
    const int64_t size = dtype_bytes(is.dtype), length = step_length(is.dtype);
    vu8 out[4], last[4];
#define WHOLE(at) ((step){at, length, length, false})
    if (count < length) {
        const step s = {0, count, length, true};
        compute(is, r, s, out);
        step_write(to, out, size, s, false);
        return;
    }
    int64_t at = 0;
    if (streaming && (uintptr_t)to % VECTOR_BYTES != 0) {
        compute(is, r, WHOLE(0), out);
        step_write(to, out, size, WHOLE(0), false);
        at = (int64_t)(-(uintptr_t)to % VECTOR_BYTES) / size;
    }
    for (const int64_t end = count - ((count - at) % length ? 2 : 1) * length; at <= end;
         at += length) {
        compute(is, r, WHOLE(at), out);
        if (is.in_place)
            step_write(to, out, size, WHOLE(at), false);
        else
            step_write_ahead(to, out, size, WHOLE(at), streaming);
    }
    if (at < count) {
        compute(is, r, WHOLE(at), out);
        compute(is, r, WHOLE(count - length), last);
        step_write(to, out, size, WHOLE(at), false);
        step_write(to, last, size, WHOLE(count - length), false);
    }
#undef WHOLE
}

INLINE void update_rows(variant is, addr_run run)
{
    /* Ordinary and streaming stores meet at a row's ends, which only a long row repays. */
    const bool streaming = !is.in_place && run.streaming && run.count >= 4 * STEP;
    run.input_along |= is.in_place;
    row r = {
        .input_wrap = run.input_along ? -1 : 0,
        .beta = splat_coefficient(is.dtype, run.beta),
        .alpha = splat_coefficient(is.dtype, run.alpha),
    };
    for (int64_t i = 0; i < run.rows; i++) {
        r.input = run.operands[ADDR_INPUT] + i * run.row_strides[ADDR_INPUT];
        r.vec1 = run.operands[ADDR_VEC1] + i * run.row_strides[ADDR_VEC1];
        r.vec2 = run.operands[ADDR_VEC2] + i * run.row_strides[ADDR_VEC2];
        spare copies;
        if (is.with_beta && !run.input_along) {
            UNROLLED
            for (int k = 0; k < 4; k++)
                copies.vectors[k] = splat_element(dtype_bytes(is.dtype), r.input);
            r.input = (const char *)&copies;
        }
        if (is.with_alpha && is.form != BOTH_ALONG) {
            const vu8 element =
                splat_element(dtype_bytes(is.dtype), is.form == VEC2_ALONG ? r.vec1 : r.vec2);
            r.factor = load(is.dtype, &element, 0);
            if (is.form == VEC2_ALONG)
                r.factor = multiply(is.dtype, r.alpha, r.factor);
        }
        const int out = is.in_place ? ADDR_INPUT : ADDR_OUT;
        update_row(is, &r, run.operands[out] + i * run.row_strides[out], run.count, streaming);
    }
}

INLINE void update(tk_dtype dtype, bool with_beta, bool with_alpha, const addr_run *run)
{
    /* The usual update, in the usual dtypes, has leaner loops of its own. */
    const bool unit_beta = dtype == TK_F32 || dtype == TK_BF16
                               ? run->beta.f32 == 1
                               : dtype == TK_INT8 && run->beta.integer == 1;
    const bool usual = with_beta && with_alpha && unit_beta && run->form == VEC2_ALONG;
    if (usual && run->input_along && run->operands[ADDR_INPUT] == run->operands[ADDR_OUT])
        update_rows((variant){dtype, true, true, VEC2_ALONG, true, true}, *run);
    else if (usual)
        update_rows((variant){dtype, true, true, VEC2_ALONG, true}, *run);
    else if (!with_alpha || run->form == VEC2_ALONG)
        update_rows((variant){dtype, with_beta, with_alpha, VEC2_ALONG}, *run);
    else if (run->form == VEC1_ALONG)
        update_rows((variant){dtype, with_beta, with_alpha, VEC1_ALONG}, *run);
    else
        update_rows((variant){dtype, with_beta, with_alpha, BOTH_ALONG}, *run);
}

static void repeat(void *to, const void *from, int64_t bytes, const repeater *r)
{
    const int64_t times = r->times;
    spare room;
    EACH_STEP_ONCE(s, bytes, VECTOR_BYTES, {
        const vu8 source = vu8_load(step_source(&room, from, 1, s), 0);
        _Pragma("GCC unroll 4") for (int64_t k = 0; k < times; k++)
            vu8_store((char *)to + s.at * times, k, repeated(r, source, k));
    });
}

/* ---- One list makes both the functions and the table's rows ---- */

// clang-format off
#define EACH_VARIANT(X, dtype, as) X(dtype, as, 1, 1) X(dtype, as, 1, 0) X(dtype, as, 0, 1) X(dtype, as, 0, 0)
#define EACH_STAGE(X) \
    EACH_VARIANT(X, F32, F32) EACH_VARIANT(X, F16, F16) EACH_VARIANT(X, BF16, BF16) \
    EACH_VARIANT(X, F64, F64) EACH_VARIANT(X, BOOL, BOOL) EACH_VARIANT(X, INT8, INT8) \
    EACH_VARIANT(X, INT16, INT16) EACH_VARIANT(X, INT32, INT32) EACH_VARIANT(X, INT64, INT64)
/* Arithmetic that wraps is the same with and without a sign. */
#define EACH_KERNEL(X) EACH_STAGE(X) EACH_VARIANT(X, UINT8, INT8)
// clang-format on

#define STAGE(dtype, as, with_beta, with_alpha)                            \
    static void update_##as##_##with_beta##with_alpha(const addr_run *run) \
    {                                                                      \
        update(TK_##as, with_beta, with_alpha, run);                       \
    }
EACH_STAGE(STAGE)

#define ROW(dtype, as, with_beta, with_alpha)                            \
    {ADDR_KEY(TK_##dtype, !(with_beta), !(with_alpha)), &tk_addr_driver, \
     &(const addr_stages){update_##as##_##with_beta##with_alpha, repeat, FOR_TARGET(transpose)}},
static const kernel kernels[] = {EACH_KERNEL(ROW)};

const kernel_table FOR_TARGET(addr) = {ADDR_KEY(63, 1, 1), kernels, COUNT_OF(kernels)};
