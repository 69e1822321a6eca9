/* Packing a band of keys or values into strips. */
#ifndef KERNELS_ATTENTION_PACK_H
#define KERNELS_ATTENTION_PACK_H

#include "kernels/attention/attention_stages.h"
#include "kernels/vector/float8.h"
#include "kernels/vector/transpose.h"

enum { LOOKAHEAD_BYTES = 4 * CACHE_LINE }; /* what one look asks for */

/* False once there is nothing left to ask for. */
INLINE bool look_ahead(lookahead *a)
{
    if (a->at >= a->end) {
        if (a->bands == BANDS)
            return false;
        a->at = a->starts[a->bands++];
        a->end = a->at + a->length;
    }
    prefetch(TO_L2, (const void *)a->at, 0, 2 * CACHE_LINE);
    prefetch(TO_L2, (const void *)(a->at + a->pitch), 0, 2 * CACHE_LINE);
    a->at += 2 * a->pitch;
    return true;
}

INLINE vf32 load_cached(tk_dtype cache, const void *run, int64_t index)
{
    return dtype_bytes(cache) == 2 ? widen(cache, run, index) : decode_bytes(cache, run, index);
}

/* ---- int8 ---- */

INLINE vu8 even_bytes(vu32 v)
{
#if defined(NATIVE) && defined(__x86_64__)
    return (vu8)vi16_dot2((vu8)vi16_splat(1), (vi8)v);
#else
    return (vu8)((vi16)((vu16)v << 8) >> 8);
#endif
}

INLINE vu8 odd_bytes(vu32 v)
{
    return (vu8)((vi16)v >> 8);
}

/* Of each 16 channels, the first four words have the even ones, and the others the odd. */
INLINE void pack_int8_keys(uint32_t *to, band from, int64_t channels, lookahead *ahead)
{
    for (int64_t c = 0; c < channels; c += 16, to += 8 * STRIP_WORDS) {
        if (c % 32 == 0)
            look_ahead(ahead);
        UNROLLED
        for (int part = 0; part < BAND / LANES; part++) {
            if (from.transposed) {
                UNROLLED
                for (int j = 0; j < 8; j++) {
                    const char *first =
                        from.start + (c + j % 4 * 4 + j / 4) * from.stride + part * LANES;
                    vu8_store(
                        to + j * STRIP_WORDS, part,
                        (vu8)vu16_join_halves((vu32)vi32_load_i8(first),
                                              (vu32)vi32_load_i8(first + 2 * from.stride) << 16));
                }
                continue;
            }
            vu32 quads[4];
            load_columns(quads, from.start + part * LANES * from.stride + c, from.stride);
            UNROLLED
            for (int j = 0; j < 4; j++) {
                vu8_store(to + j * STRIP_WORDS, part, even_bytes(quads[j]));
                vu8_store(to + (4 + j) * STRIP_WORDS, part, odd_bytes(quads[j]));
            }
        }
    }
}

/* A step of two neighbouring positions. A word has one channel of both, and vector j has channels
 * j, j + 4 and so on. */
INLINE void pair_values(vu8 pairs[4], const char *first, int64_t stride, step s)
{
    spare room[2];
    const vu32 a = (vu32)vu8_load(step_source(&room[0], first, 1, s), 0);
    const vu32 b = (vu32)vu8_load(step_source(&room[1], first + stride, 1, s), 0);
    const vu32 low = (vu32)vu16_join_halves(a, b << 16), high = (vu32)vu16_join_halves(a >> 16, b);
    pairs[0] = even_bytes(low);
    pairs[1] = odd_bytes(low);
    pairs[2] = even_bytes(high);
    pairs[3] = odd_bytes(high);
}

INLINE void pack_int8_values(uint32_t *to, band from, int64_t channels, lookahead *ahead)
{
    EACH_STEP_ONCE(s, channels, STEP, {
        uint32_t *words = to + s.at / STRIP_WORDS * (CHUNK / 2 * STRIP_WORDS) + s.at % STRIP_WORDS;
        UNROLLED
        for (int pair = 0; pair < BAND / 2; pair++, words += STRIP_WORDS) {
            if (pair % (256 / STEP) == 0)
                look_ahead(ahead);
            vu8 pairs[4];
            pair_values(pairs, from.start + 2 * pair * from.stride, from.stride, s);
            UNROLLED
            for (int j = 0; j < 4; j++)
                vu8_store(words, j, pairs[j]);
        }
    });
}

/* ---- Floats ---- */

/* Vector j has channel c + j of LANES positions, for 16 bytes of channels. */
INLINE void load_float_keys(tk_dtype cache, vf32 keys[16], band from, int64_t c, int part)
{
    const int64_t size = dtype_bytes(cache);
    if (from.transposed) {
        const char *channel = from.start + c * from.stride;
        UNROLLED
        for (int j = 0; j < 16 / size; j++, channel += from.stride) {
            PIN_OFFSET(channel);
            keys[j] = load_cached(cache, channel, part);
        }
        return;
    }
    vu32 words[4];
    load_columns(words, from.start + part * LANES * from.stride + c * size, from.stride);
    UNROLLED
    for (int j = 0; j < 4; j++) {
        if (cache == TK_BF16) {
            keys[2 * j] = (vf32)(words[j] << 16);
            keys[2 * j + 1] = (vf32)(words[j] & 0xFFFF0000);
        } else if (cache == TK_HIFLOAT8) {
            UNROLLED
            for (int k = 0; k < 4; k++)
                keys[4 * j + k] = decode_hifloat8((vi32)(words[j] << (24 - 8 * k)) >> 24);
        } else { /* the low halves of the words, and then the high ones */
            const vu32 parted = (vu32)vu16_parted(words[j]);
            const vu16 halves[] = {cache == TK_F16 ? (vu16)parted
                                                   : fp8_as_f16(cache, (vi16)even_bytes(parted)),
                                   fp8_as_f16(cache, (vi16)odd_bytes(parted))};
            UNROLLED
            for (int k = 0; k < 4 / size; k++)
                keys[4 / size * j + k] = cache == TK_F16 ? widen(TK_F16, halves, k)
                                                         : widen_fp8(cache, &halves[k % 2], k / 2);
        }
    }
}

INLINE void pack_float_keys(tk_dtype cache, uint32_t *to, band from, int64_t channels,
                            lookahead *ahead)
{
    const int64_t size = dtype_bytes(cache), together = 16 / size;
    for (int64_t c = 0; c < channels; c += together, to += together * STRIP_WORDS) {
        if (c * size % 32 == 0)
            look_ahead(ahead);
        for (int part = 0; part < BAND / LANES; part++) {
            vf32 keys[16];
            load_float_keys(cache, keys, from, c, part);
            UNROLLED
            for (int j = 0; j < together; j++)
                vu8_store(to + j * STRIP_WORDS, part, (vu8)keys[j]);
        }
    }
}

INLINE void pack_float_values(tk_dtype cache, uint32_t *to, band from, int64_t channels,
                              lookahead *ahead)
{
    for (int64_t c = 0; c < channels; c += LANES) {
        uint32_t *words = to + c / STRIP_WORDS * (CHUNK * STRIP_WORDS) + c % STRIP_WORDS;
        if (c * dtype_bytes(cache) % 32 == 0)
            look_ahead(ahead);
        _Pragma("GCC unroll 4") for (int position = 0; position < BAND; position++)
            vu8_store(words + position * STRIP_WORDS, 0,
                      (vu8)load_cached(cache, from.start + position * from.stride, c / LANES));
    }
}

#endif
