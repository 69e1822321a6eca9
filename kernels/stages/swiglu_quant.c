/* swiglu_quant's stages, and the table from its keys to them. */
#include "kernels/swiglu_quant.h"

#include "kernels/stages/formats.h"
#include "kernels/stages/gate.h"

enum { PREFETCH_BYTES = 1024 };

/* One step's operands, each readable as whole vectors. */
typedef struct operands {
    const void *gate, *up, *smooth, *offsets;
} operands;

INLINE const void *factors_at(factor_form form, spare *room, factors f, step s)
{
    return form == FACTORS_CHANNEL ? step_read(room, f.values + (s.at & f.wrap), 4, s) : NULL;
}

INLINE operands operands_at(tk_dtype source, factor_form form, bool with_offsets, spare room[4],
                            const swiglu_run *run, step s)
{
    const int64_t size = dtype_bytes(source);
    const operands o = {
        .gate = step_source(&room[0], run->gate, size, s),
        .up = step_source(&room[1], run->up, size, s),
        .smooth = factors_at(form, &room[2], run->smooth, s),
        .offsets = with_offsets ? factors_at(form, &room[3], run->offsets, s) : NULL,
    };
    prefetch(o.gate, PREFETCH_BYTES, STEP * size);
    prefetch(o.up, PREFETCH_BYTES, STEP * size);
    return o;
}

/* Vector k of a step's t. */
INLINE vf32 smoothed(tk_dtype source, factor_form form, const operands *o, vf32 per_tensor, int k)
{
    const vf32 t = silu(widen(source, o->gate, k)) * widen(source, o->up, k);
    return form == FACTORS_NONE     ? t
           : form == FACTORS_TENSOR ? t * per_tensor
                                    : t * widen(TK_F32, o->smooth, k);
}

/* A partial step's padding gives t = 0; or NaN under a per-tensor scale that is not finite, which
 * spoils the row anyway. */
INLINE int32_t gate(tk_dtype source, factor_form form, float *t, swiglu_run run)
{
    const vf32 smooth = vf32_splat(form == FACTORS_TENSOR ? *run.smooth.values : 1);
    vi32 top = {0};
    spare room[4];
    EACH_STEP(s, run.count, STEP, {
        const operands o = operands_at(source, form, false, room, &run, s);
        vu8 results[4];
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 v = smoothed(source, form, &o, smooth, k);
            top = vi32_max(top, magnitude_bits(v));
            results[k] = (vu8)v;
        }
        step_write(t, results, 4, s, false);
    });
    return vi32_max_across(top);
}

/* The multiplier takes the row's largest magnitude to Q, so nothing can be out of range. */
INLINE void quantise(tk_dtype target, void *y, const float *t, float multiplier, swiglu_run run)
{
    const bool streaming = run.streaming && whole_lines(y, run.count);
    spare room;
    EACH_STEP(s, run.count, STEP, {
        const void *values = step_source(&room, t, 4, s);
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = widen(TK_F32, values, k) * multiplier;
        write_integers(target, y, encode_small_int8(v), s, streaming);
    });
}

INLINE void fused(tk_dtype source, factor_form form, tk_dtype target, void *y, swiglu_run run)
{
    const vf32 smooth = vf32_splat(*run.smooth.values), offset = vf32_splat(*run.offsets.values);
    const bool streaming = run.streaming && whole_lines(y, run.count);
    spare room[4];
    EACH_STEP(s, run.count, STEP, {
        const operands o = operands_at(source, form, true, room, &run, s);
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = smoothed(source, form, &o, smooth, k) +
                   (form == FACTORS_TENSOR ? offset : widen(TK_F32, o.offsets, k));
        const vu8 bytes = encode_int8(v);
        write_integers(target, y, target == TK_INT4 ? saturate_int4(bytes) : bytes, s, streaming);
    });
}

/* ---- One list makes both the functions and the table's rows ---- */

// clang-format off
#define EACH_SOURCE(X, ...) X(F16, __VA_ARGS__) X(BF16, __VA_ARGS__) X(F32, __VA_ARGS__)
#define EACH_GATE(X, ...) \
    EACH_SOURCE(X, NONE, __VA_ARGS__) EACH_SOURCE(X, TENSOR, __VA_ARGS__) \
    EACH_SOURCE(X, CHANNEL, __VA_ARGS__)
#define EACH_DYNAMIC(X) EACH_GATE(X, INT8) EACH_GATE(X, INT4)
#define EACH_STATIC(X) \
    EACH_SOURCE(X, TENSOR, INT8) EACH_SOURCE(X, CHANNEL, INT8) \
    EACH_SOURCE(X, TENSOR, INT4) EACH_SOURCE(X, CHANNEL, INT4)
// clang-format on

#define GATE_STAGE(source, form, unused)                                   \
    static int32_t gate_##source##_##form(float *t, const swiglu_run *run) \
    {                                                                      \
        return gate(TK_##source, FACTORS_##form, t, *run);                 \
    }
EACH_GATE(GATE_STAGE, 0)

#define QUANTISE_STAGE(target)                                               \
    static void quantise_##target(void *y, const float *t, float multiplier, \
                                  const swiglu_run *run)                     \
    {                                                                        \
        quantise(TK_##target, y, t, multiplier, *run);                       \
    }
QUANTISE_STAGE(INT8)
QUANTISE_STAGE(INT4)

#define FUSED_STAGE(source, form, target)                                          \
    static void fused_##source##_##form##_##target(void *y, const swiglu_run *run) \
    {                                                                              \
        fused(TK_##source, FACTORS_##form, TK_##target, y, *run);                  \
    }
EACH_STATIC(FUSED_STAGE)

#define ROW(source, mode, form, target, ...)                                       \
    {SWIGLU_KEY(SWIGLU_FROM_##source, SWIGLU_##mode, TK_##target, FACTORS_##form), \
     &tk_swiglu_quant_driver, &(const swiglu_stages){__VA_ARGS__}},
#define DYNAMIC_ROW(source, form, target)                              \
    ROW(source, DYNAMIC, form, target, .gate = gate_##source##_##form, \
        .quantise = quantise_##target)
#define STATIC_ROW(source, form, target) \
    ROW(source, STATIC_##form, form, target, .fused = fused_##source##_##form##_##target)

static const kernel kernels[] = {EACH_DYNAMIC(DYNAMIC_ROW) EACH_STATIC(STATIC_ROW)};

const kernel_table FOR_TARGET(swiglu_quant) = {
    KEY_FIELD(0, 0xFFFF) | KEY_FIELD(SWIGLU_Y_SHIFT, 63) | KEY_FIELD(SWIGLU_FACTORS_SHIFT, 3),
    kernels, COUNT_OF(kernels)};
