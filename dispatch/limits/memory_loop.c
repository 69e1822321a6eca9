#include "dispatch/limits/memory_loop.h"

enum { LINE = 64, PREFETCH_BYTES = 2048 };

/* Granule number i of `count`, when they are walked in `parts` stretches at once. */
static inline int64_t place(int64_t i, int64_t count, int parts)
{
    const int shift = __builtin_ctz((unsigned)parts);
    const int64_t length = count >> shift;
    return (i < length << shift ? (i >> shift) + (i & (parts - 1)) * length : i) * GRANULE;
}

/* The loads are volatile so that they need no arithmetic to keep them alive. Whichever side is
 * behind its share goes next. */
#define DEFINE_LOOP(name, attributes, vector_bytes, stream_store)                          \
    attributes static void name(char *to, int64_t writes, const char *from, int64_t reads, \
                                loop_style style)                                          \
    {                                                                                      \
        typedef long long vector __attribute__((vector_size(vector_bytes)));               \
        vector v = {0};                                                                    \
        for (int64_t r = 0, w = 0, lead = 0; r < reads || w < writes;) {                   \
            for (; r < reads && lead <= 0; r++, lead += writes) {                          \
                const char *granule = from + place(r, reads, style.parts);                 \
                if (style.prefetch)                                                        \
                    UNROLLED                                                               \
                for (int i = 0; i < GRANULE; i += LINE)                                    \
                    __builtin_prefetch(granule + PREFETCH_BYTES + i);                      \
                UNROLLED                                                                   \
                for (int i = 0; i < GRANULE / (vector_bytes); i++)                         \
                    v = ((const volatile vector *)granule)[i];                             \
            }                                                                              \
            for (; w < writes && (lead > 0 || r == reads); w++, lead -= reads) {           \
                vector *granule = (vector *)(to + place(w, writes, style.parts));          \
                if (style.stream)                                                          \
                    UNROLLED                                                               \
                for (int i = 0; i < GRANULE / (vector_bytes); i++)                         \
                    stream_store(granule + i, v);                                          \
                else UNROLLED                                                              \
                for (int i = 0; i < GRANULE / (vector_bytes); i++)                         \
                    ((volatile vector *)granule)[i] = v;                                   \
            }                                                                              \
        }                                                                                  \
    }

#define UNROLLED _Pragma("GCC unroll 16")

#ifdef __x86_64__
#include <immintrin.h>

DEFINE_LOOP(move_64, __attribute__((target("avx512f"))), 64, _mm512_stream_si512)
DEFINE_LOOP(move_32, __attribute__((target("avx2"))), 32, _mm256_stream_si256)
DEFINE_LOOP(move_16, , 16, _mm_stream_si128)

void tk_move_granules(char *to, int64_t writes, const char *from, int64_t reads, loop_style style)
{
    if (__builtin_cpu_supports("avx512f"))
        move_64(to, writes, from, reads, style);
    else if (__builtin_cpu_supports("avx2"))
        move_32(to, writes, from, reads, style);
    else
        move_16(to, writes, from, reads, style);
    if (style.stream)
        _mm_sfence();
}

#else

#define PLAIN_STORE(to, v) (*(volatile vector *)(to) = (v))
DEFINE_LOOP(move_16, , 16, PLAIN_STORE)

void tk_move_granules(char *to, int64_t writes, const char *from, int64_t reads, loop_style style)
{
    move_16(to, writes, from, reads, style);
}

#endif
