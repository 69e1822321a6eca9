/* The stages that make t, for the quantiser's driver. */
#ifndef KERNELS_SHARED_ROW_QUANT_READERS_H
#define KERNELS_SHARED_ROW_QUANT_READERS_H

#include "kernels/shared/row_quant/row_quant_stages.h"
#include "kernels/vector/activations.h"
#include "kernels/vector/convert.h"

enum { TK_NO_GATE = -1 };
enum { APART, PAIRED, ALONE }; /* b has a run of its own, alternates with a, or is absent */

/* What a stage is compiled for. */
typedef struct reader {
    tk_dtype source;
    int gate, pairing;
    bool smoothed;
} reader;

/* One step's operands, each readable as whole vectors. Pairs are all in `a`. */
typedef struct operands {
    const void *a, *b, *smooth;
} operands;

INLINE operands operands_at(reader how, spare room[3], const reading *r, step s)
{
    const int64_t size = dtype_bytes(how.source) * (how.pairing == PAIRED ? 2 : 1);
    const bool has_b = how.pairing == APART;
    const operands o = {
        .a = step_source(&room[0], r->a, size, s),
        .b = has_b ? step_source(&room[1], r->b, size, s) : NULL,
        .smooth = how.smoothed ? step_factors(&room[2], r->smooth, s) : NULL,
    };
    prefetch(TO_L2, o.a, OPERAND_PREFETCH_BYTES / (has_b ? 2 : 1), STEP * size);
    if (has_b)
        prefetch(TO_L2, o.b, OPERAND_PREFETCH_BYTES / 2, STEP * size);
    return o;
}

INLINE vf32 gated(int gate, const reading *r, vf32 a, vf32 b)
{
    if (gate != TK_CLAMPED)
        return activate((tk_gate)gate, a) * b;
    const vf32 limit = vf32_splat(r->limit);
    return clamped_silu(a, vf32_splat(r->alpha), limit) *
           (vf32_min(limit, vf32_max(-limit, b)) + 1);
}

/* A pair of bf16 is one lane. Other pairs are parted out of order, which the result puts right. */
INLINE vf32 gated_pairs(reader how, const reading *r, const void *pairs, int k)
{
    if (how.source == TK_BF16)
        return gated(how.gate, r, widen_alternate_bf16(pairs, k, false),
                     widen_alternate_bf16(pairs, k, true));
    const vu32 low = (vu32)widen(how.source, pairs, 2 * k),
               high = (vu32)widen(how.source, pairs, 2 * k + 1);
    return (vf32)vi16_in_order(
        (vi16)gated(how.gate, r, (vf32)vu32_evens(low, high), (vf32)vu32_odds(low, high)));
}

/* Vector k of a step's t. A partial step's padding gives 0, but through the sigmoid. */
INLINE vf32 t_at(reader how, const reading *r, const operands *o, int k)
{
    const vf32 t = how.gate == TK_NO_GATE ? widen(how.source, o->a, k)
                   : how.pairing == ALONE ? activate((tk_gate)how.gate, widen(how.source, o->a, k))
                   : how.pairing == PAIRED
                       ? gated_pairs(how, r, o->a, k)
                       : gated(how.gate, r, widen(how.source, o->a, k), widen(how.source, o->b, k));
    return how.smoothed ? t * widen(TK_F32, o->smooth, k) : t;
}

/* Clears the lanes of vector k that are past the end of a partial step. */
INLINE vf32 without_padding(vf32 v, step s, int k)
{
    return s.partial ? (vf32)((vi32)v & (lane_numbers() < (int32_t)s.count - k * LANES)) : v;
}

INLINE int32_t read_run(reader how, float *t, reading r)
{
    vi32 absmax = {0};
    spare room[3];
    EACH_STEP(s, r.count, STEP, {
        const operands o = operands_at(how, room, &r, s);
        vu8 results[4];
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 padded = t_at(how, &r, &o, k);
            const vf32 v = how.gate == TK_SIGMOID ? without_padding(padded, s, k) : padded;
            absmax = vi32_max(absmax, magnitude_bits(v));
            results[k] = (vu8)v;
        }
        step_write(t, results, 4, s, false);
    });
    return vi32_max_across(absmax);
}

/* ---- For the operators' lists ---- */

extern const writers FOR_TARGET(writers);

#define EACH_SOURCE(X, ...) X(F16, __VA_ARGS__) X(BF16, __VA_ARGS__) X(F32, __VA_ARGS__)

#define READER(name, source, gate, pairing, smoothed)                                \
    static int32_t name(float *t, const reading *r)                                  \
    {                                                                                \
        return read_run((reader){TK_##source, TK_##gate, pairing, smoothed}, t, *r); \
    }

#define READERS(source, gate, pairing, fused_stage)                                    \
    READER(plain_##source##_##gate##_##pairing, source, gate, pairing, false)          \
    READER(smoothed_##source##_##gate##_##pairing, source, gate, pairing, true)        \
    static const row_quant_stages source##_##gate##_##pairing = {                      \
        {plain_##source##_##gate##_##pairing, smoothed_##source##_##gate##_##pairing}, \
        fused_stage,                                                                   \
        &FOR_TARGET(writers)};

#define READER_ROW(source, mode, gate_field, pairing, stages)                       \
    {QUANT_KEY(QUANT_FROM_##source, QUANT_##mode, gate_field, (pairing) == PAIRED), \
     &tk_quantize_driver, &(stages)},

#define READER_ROWS(source, ...)             \
    READER_ROW(source, DYNAMIC, __VA_ARGS__) \
    READER_ROW(source, STATIC_TENSOR, __VA_ARGS__) READER_ROW(source, STATIC_CHANNEL, __VA_ARGS__)

#endif
