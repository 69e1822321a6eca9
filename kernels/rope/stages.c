/* rope's stages, and the table from its keys to them. */
#include "kernels/rope/rope_stages.h"
#include "kernels/vector/convert.h"

enum { PAIRS = 2 * LANES, X_PREFETCH_BYTES = 8192 }; /* a step of pairs is four vectors */

INLINE void turn_halves(tk_dtype dtype, const turning *t, const char *x, char *out, step s,
                        bool streaming)
{
    const int64_t size = dtype_bytes(dtype), half = t->pairs * size;
    spare room[4];
    const void *firsts = step_source(&room[0], x, size, s),
               *seconds = step_source(&room[1], x + half, size, s);
    const void *cosines = step_source(&room[2], t->cos, 4, s),
               *sines = step_source(&room[3], t->sin, 4, s);
    vf32 v[4];
    vu8 results[4];
    UNROLLED
    for (int k = 0; k < 2; k++) {
        const vf32 a = widen(dtype, firsts, k), b = widen(dtype, seconds, k);
        v[k] = a * widen(TK_F32, cosines, k) - b * widen(TK_F32, sines, k);
        v[k + 2] = b * widen(TK_F32, cosines, k) + a * widen(TK_F32, sines, k);
    }
    narrow(dtype, v, results);
    step_write_ahead(out, results, size, s, streaming);
    step_write_ahead(out + half, results + size / 2, size, s, streaming);
}

/* A pair is a lane of 64 bits, and is turned by its swapped self times (-sin, sin). */
INLINE void turn_neighbours(tk_dtype dtype, const turning *t, const char *x, char *out, step s,
                            bool streaming)
{
    const int64_t size = 2 * dtype_bytes(dtype);
    spare room[3];
    const void *pairs = step_source(&room[0], x, size, s);
    const float *cosines = step_source(&room[1], t->cos, 4, s),
                *sines = step_source(&room[2], t->sin, 4, s);
    vf32 v[4];
    vu8 results[4];
    UNROLLED
    for (int k = 0; k < 4; k++) {
        const vu64 pair = (vu64)widen(dtype, pairs, k),
                   cos = vu64_load_u32(cosines + k * LANES / 2),
                   sin = vu64_load_u32(sines + k * LANES / 2);
        v[k] = (vf32)pair * (vf32)(cos | cos << 32) +
               (vf32)(pair >> 32 | pair << 32) * (vf32)((sin ^ 0x80000000) | sin << 32);
    }
    narrow(dtype, v, results);
    step_write_ahead(out, results, size, s, streaming);
}

INLINE void turn(tk_dtype dtype, bool interleaved, turning t)
{
    const int64_t size = dtype_bytes(dtype);
    const bool streaming = t.streaming && whole_lines(t.out, t.out_stride | t.pairs * size);
    for (int64_t head = 0; head < t.heads; head++) {
        const char *x = t.x + head * t.x_stride;
        char *out = t.out + head * t.out_stride;
        EACH_STEP_ONCE(s, t.pairs, PAIRS, {
            prefetch(TO_L2, x, 2 * s.at * size + X_PREFETCH_BYTES, 2 * PAIRS * size);
            if (interleaved)
                turn_neighbours(dtype, &t, x, out, s, streaming);
            else
                turn_halves(dtype, &t, x, out, s, streaming);
        });
    }
}

/* ---- One list makes both the functions and the table's rows ---- */

#define EACH_KERNEL(X) X(F32, 0) X(F16, 0) X(BF16, 0) X(F32, 1) X(F16, 1) X(BF16, 1)

#define STAGE(x, interleaved)                              \
    static void turn_##x##_##interleaved(const turning *t) \
    {                                                      \
        turn(TK_##x, interleaved, *t);                     \
    }
EACH_KERNEL(STAGE)

extern const driver tk_rope_driver;

#define ROW(x, interleaved)                          \
    {ROPE_KEY(TK_##x, interleaved), &tk_rope_driver, \
     &(const rope_stages){turn_##x##_##interleaved}},
static const kernel kernels[] = {EACH_KERNEL(ROW)};

const kernel_table FOR_TARGET(rope) = {ROPE_KEY(63, 1), kernels, COUNT_OF(kernels)};
