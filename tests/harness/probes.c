/* Compiled once for each target. */
#include "tests/harness/probes.h"

#include "kernels/vector/activations.h"
#include "kernels/vector/convert.h"

static void fma_all(float *out, const float *a, const float *b, const float *c, int64_t count)
{
    for (int64_t i = 0; i < count / LANES; i++)
        vu8_store(out, i,
                  (vu8)vf32_fma(widen(TK_F32, a, i), widen(TK_F32, b, i), widen(TK_F32, c, i)));
}

static void gate_all(float *out, const float *in, tk_gate gate, int64_t count)
{
    for (int64_t i = 0; i < count / LANES; i++) {
        const vf32 a = widen(TK_F32, in, i);
        vu8_store(out, i,
                  (vu8)(gate == TK_CLAMPED ? clamped_silu(a, vf32_splat(1.702f), vf32_splat(7))
                                           : activate(gate, a)));
    }
}

static void round_all(int32_t *out, const float *in, int64_t count)
{
    for (int64_t i = 0; i < count / LANES; i++)
        vu8_store(out, i, (vu8)vf32_round(widen(TK_F32, in, i)));
}

static void to_int8_all(int8_t *out, const float *in, int64_t count)
{
    for (int64_t i = 0; i < count / STEP; i++) {
        const vf32 v[4] = {widen(TK_F32, in, 4 * i), widen(TK_F32, in, 4 * i + 1),
                           widen(TK_F32, in, 4 * i + 2), widen(TK_F32, in, 4 * i + 3)};
        vu8_store(out, i, encode_int8(v));
    }
}

static void widen_all(float *out, const uint16_t *in, tk_dtype dtype, int64_t count)
{
    for (int64_t i = 0; i < count / LANES; i++)
        vu8_store(out, i, (vu8)widen(dtype, in, i));
}

static void to_f16_all(uint16_t *out, const float *in, int64_t count)
{
    for (int64_t i = 0; i < count / LANES; i += 2)
        vu8_store(out, i / 2, (vu8)vf32_to_f16(widen(TK_F32, in, i), widen(TK_F32, in, i + 1)));
}

static void stream_all(void *to, const void *from, int64_t bytes)
{
    for (int64_t i = 0; i < bytes / VECTOR_BYTES; i++)
        vu8_put(to, i, vu8_load(from, i), true);
}

static bool tail(void *to, const void *from, int64_t bytes)
{
    spare room;
    memset(&room, 0xFF, sizeof room);
    tail_load(room.vectors, 4, from, bytes);
    bool padded = true;
    for (size_t i = (size_t)bytes; i < 4 * sizeof *room.vectors; i++)
        padded &= ((const char *)&room)[i] == 0;
    tail_store(to, room.vectors, bytes);
    return padded;
}

const probes FOR_TARGET(probes) = {TARGET_NAME, VECTOR_BYTES, fma_all,    gate_all,   round_all,
                                   to_int8_all, widen_all,    to_f16_all, stream_all, tail};
