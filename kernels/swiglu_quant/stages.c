/* swiglu_quant's stages, and the table from its keys to them. */
#include "kernels/shared/row_quant/readers.h"

INLINE void fused(tk_dtype source, reading r, writing w)
{
    const reader how = {source, TK_SILU, APART, true};
    const bool streaming = w.streaming && whole_lines(w.y, r.count);
    spare room[4];
    EACH_STEP(s, r.count, STEP, {
        const operands o = operands_at(how, room, &r, s);
        const void *offsets = step_factors(&room[3], w.offsets, s);
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = t_at(how, &r, &o, k) + widen(TK_F32, offsets, k);
        write_bytes(TK_INT8, w.y, encode_int8(v), s, streaming);
    });
}

#define FUSED(source, unused)                                      \
    static void fused_##source(const reading *r, const writing *w) \
    {                                                              \
        fused(TK_##source, *r, *w);                                \
    }
EACH_SOURCE(FUSED, 0)

/* ---- One list makes both the functions and the table's rows ---- */

#define EACH_GATE(X, pairing)          \
    EACH_SOURCE(X, SILU, pairing)      \
    EACH_SOURCE(X, GELU_TANH, pairing) \
    EACH_SOURCE(X, CLAMPED, pairing) EACH_SOURCE(X, GELU, pairing) EACH_SOURCE(X, SIGMOID, pairing)
#define EACH_KERNEL(X) EACH_GATE(X, APART) EACH_GATE(X, PAIRED)

#define STAGES(source, gate, pairing) \
    READERS(source, gate, pairing,    \
            TK_##gate == TK_SILU && (pairing) == APART ? fused_##source : NULL)
EACH_KERNEL(STAGES)

#define ROWS(source, gate, pairing) \
    READER_ROWS(source, TK_##gate, pairing, source##_##gate##_##pairing)
static const kernel kernels[] = {EACH_KERNEL(ROWS)};

const kernel_table FOR_TARGET(swiglu_quant) = {QUANT_KEY_MASK, kernels, COUNT_OF(kernels)};
