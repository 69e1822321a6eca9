/* The vector layer. A file that includes it is compiled once for each target.
 *
 * Lane-wise arithmetic is written with C's operators, on the types below. Each target's header
 * adds, through SIMDe, what has no operator:
 *
 *   vf32_min, vf32_max      a NaN in the second operand comes back; in the first, either may
 *   vi32_max, vi16_min, vi16_max, vu8_min, vi8_abs, vu8_sub_saturating
 *   vu32_evens, vu32_odds   every other lane of two vectors, in the order of one pack
 *   vu8_zip_low, vu8_zip_high          bytes of two vectors in turn, from half of each group of 16
 *   vu16_lows, vu16_highs   the halves of the lanes of two vectors, in the same order
 *   vu8_sums                of each eight bytes
 *   vu32_lookup8            a table of eight, by the low three bits of each lane
 *   vu8_shuffle             bytes within each group of 16, by an index below 16; 0x80 gives zero
 *   vu32_permute            lanes from anywhere; only where a vector is more than one group
 *   vu8_join_groups         each group of 16 bytes from its own address
 *   vu8_load_groups         the same 16 bytes in every group
 *   vu32_load_high, vi32_load_i8       16 bits into the top of each lane; a signed byte
 *   vi16_pack, vi8_pack, vu8_pack      two vectors into one, saturating, in "pack order"
 *   vi16_in_order, vu8_in_order        undo the pack order of one pack, or of two in a row
 *   vi32_add_halves         a lane's high half plus a multiple of its low half, both signed
 *   vu8_signs, vu8_any      the top bit of each byte, as a mask; whether a comparison has any
 *   vi16_dot2, vi32_dot2    the products of each two neighbours, added; it must not overflow
 *   vi32_dot4               adds those of each four bytes to a sum; only with HAVE_DOT4. With
 *                           DOT4_IS_SIGNED, the first operand's bytes are signed too
 *
 * and then the operations that SIMDe cannot be trusted to emulate: the raw intrinsic in a native
 * build, and otherwise an exact substitute. substitutes.h has their contracts. */
#ifndef KERNELS_SIMD_SIMD_H
#define KERNELS_SIMD_SIMD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Inlining and unrolling are what turn a body's dtype and mode into constants. An emulated build
 * only has to be right, and would take minutes to compile that way. A file may ask the same for the
 * portable target, which has no speed to keep. */
#if defined(EMULATED) || (defined(COMPACT_IF_PORTABLE) && !defined(NATIVE))
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* Makes the compiler hold a value in a register here, and forget where it came from. It can then
 * neither load it again, nor reorder a chain of additions into a tree that needs more registers. */
#if !defined(NATIVE)
#define PIN(v) (void)0
#elif defined(__aarch64__)
#define PIN(v) __asm__("" : "+w"(v))
#else
#define PIN(v) __asm__("" : "+v"(v))
#endif

/* The same for an address or an offset. Each address that follows from it would otherwise get a
 * register of its own, and an addition in every turn of a loop. */
#define PIN_OFFSET(x) __asm__("" : "+r"(x))

/* Makes the compiler load again what it has loaded, where keeping that would spill registers. */
#define FORGET_LOADS() __asm__ volatile("" ::: "memory")

typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vf64 __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t vi8 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));

typedef uint8_t unaligned_vector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

enum { LANES = VECTOR_BYTES / 4 }; /* of 32 bits */

#if VECTOR_BYTES == 64 || defined(__aarch64__) || defined(EMULATES_ARM)
enum { VECTOR_REGISTERS = 32 };
#else
enum { VECTOR_REGISTERS = 16 };
#endif

/* Lanes of `yes` where the mask, the result of a comparison, is set; and of `no` elsewhere. */
#define SELECT(type, mask, yes, no) (((type)(mask) & (type)(yes)) | (~(type)(mask) & (type)(no)))

/* Vector number `index` from an address of any alignment. */
INLINE vu8 vu8_load(const void *from, int64_t index)
{
    return ((const unaligned_vector *)from)[index];
}

INLINE void vu8_store(void *to, int64_t index, vu8 v)
{
    ((unaligned_vector *)to)[index] = v;
}

INLINE vu32 vu32_splat(uint32_t value)
{
    return (vu32){0} + value;
}

INLINE vf32 vf32_splat(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (vf32)vu32_splat(bits);
}

/* As a float, it can be an operand of Arm's multiply-add with no splat. */
INLINE vf32 splat_float(const void *from)
{
    return *(const float *)from - (vf32){0};
}

INLINE vi16 vi16_splat(int16_t value)
{
    return (vi16){0} + value;
}

INLINE vu8 vu8_splat(uint8_t value)
{
    return (vu8){0} + value;
}

INLINE vi32 lane_numbers(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vi32)vu8_load(numbers, 0);
}

#include TARGET_HEADER

#include "kernels/simd/substitutes.h"

/* Brings 32-bit lanes into each group of 16 bytes, and picks bytes there. In a vector of one group,
 * the lanes stay where they are. */
INLINE vu8 vu8_gather(vu8 v, vu32 lanes, vu8 bytes)
{
#if VECTOR_BYTES > 16
    v = (vu8)vu32_permute((vu32)v, lanes);
#endif
    (void)lanes;
    return vu8_shuffle(v, bytes);
}

#if VECTOR_BYTES > 16
/* Puts the low halves of each two lanes in the even lane, and their high halves in the odd one.
 * vu16_lows and vu16_highs both start with this, so a caller of both pays for it once. */
INLINE vu32 halves_parted(vu32 v)
{
    static const uint8_t order[16] = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
    return (vu32)vu8_shuffle((vu8)v, vu8_load_groups(order));
}

INLINE vu16 vu16_lows(vu32 a, vu32 b)
{
    return (vu16)vu32_evens(halves_parted(a), halves_parted(b));
}

INLINE vu16 vu16_highs(vu32 a, vu32 b)
{
    return (vu16)vu32_odds(halves_parted(a), halves_parted(b));
}
#endif

#ifndef HAVE_PARTED
/* The low halves of the lanes, and then their high halves. */
INLINE vu16 vu16_parted(vu32 v)
{
#if VECTOR_BYTES > 16
    const vu32 lanes = (vu32)lane_numbers();
    return (vu16)vu32_permute(halves_parted(v), lanes * 2 % LANES + lanes * 2 / LANES);
#else
    static const uint8_t order[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (vu16)vu8_shuffle((vu8)v, vu8_load_groups(order));
#endif
}
#endif

#ifndef HAVE_LOAD_I8_HALVES
/* LANES signed bytes, in the first half of a vector. The second may hold anything. */
INLINE vi16 vi16_load_i8(const void *from)
{
    return vi16_in_order(vi16_pack(vi32_load_i8(from), vi32_load_i8(from)));
}
#endif

#ifndef HAVE_JOIN_HALVES
/* The low halves of one vector's lanes, with the high halves of another's. */
INLINE vu16 vu16_join_halves(vu32 lows, vu32 highs)
{
    return SELECT(vu16, vu32_splat(0xFFFF), lows, highs);
}
#endif

#if VECTOR_BYTES == 16
INLINE vu8 vu8_join_groups(const char *const from[])
{
    return vu8_load(from[0], 0);
}
#endif

#ifndef HAVE_JOIN_TWICE
/* vu8_join_groups, of these addresses and of those 16 bytes further on. */
INLINE void vu8_join_groups_twice(vu8 v[2], const char *const from[])
{
    const char *further[VECTOR_BYTES / 16];
    UNROLLED
    for (int i = 0; i < VECTOR_BYTES / 16; i++)
        further[i] = from[i] + 16;
    v[0] = vu8_join_groups(from);
    v[1] = vu8_join_groups(further);
}
#endif

/* Each group of 16 bytes from `stride` bytes after the last. */
INLINE vu8 vu8_load_each_group(const char *from, int64_t stride)
{
    const char *groups[VECTOR_BYTES / 16];
    UNROLLED
    for (int i = 0; i < VECTOR_BYTES / 16; i++)
        groups[i] = from + i * stride;
    return vu8_join_groups(groups);
}

INLINE void vu8_store_group(void *to, vu8 v, int group)
{
    typedef uint64_t half_groups __attribute__((vector_size(16)));
    const half_groups bytes = {((vu64)v)[2 * group], ((vu64)v)[2 * group + 1]};
    memcpy(to, &bytes, sizeof bytes);
}

/* a * b + c where the product is exact, so that fusing is a matter of speed alone. */
INLINE vf32 vf32_exact_product_add(vf32 a, vf32 b, vf32 c)
{
#ifdef NATIVE
    return vf32_fma(a, b, c);
#else
    return a * b + c;
#endif
}

#ifndef HAVE_DOT2
INLINE vi16 vi16_dot2(vu8 a, vi8 b)
{
    const vu16 evens = ((vu16)a & 255) * (vu16)((vi16)((vu16)b << 8) >> 8);
    return (vi16)(evens + ((vu16)a >> 8) * (vu16)((vi16)b >> 8));
}

INLINE vi32 vi32_dot2(vi16 a, vi16 b)
{
    return ((vi32)((vu32)a << 16) >> 16) * ((vi32)((vu32)b << 16) >> 16) +
           ((vi32)a >> 16) * ((vi32)b >> 16);
}
#endif

#ifndef HAVE_ADD_DOT2
INLINE vi32 vi32_add_dot2(vi32 sums, vi16 a, vi16 b)
{
    return (vi32)((vu32)sums + (vu32)vi32_dot2(a, b));
}
#endif

/* Adds each four bytes to a sum. */
INLINE vi32 vi32_add_quads(vi32 sums, vi8 v)
{
#ifdef HAVE_DOT4
    return vi32_dot4(sums, vu8_splat(1), v);
#else
    return sums + vi32_dot2(vi16_dot2(vu8_splat(1), v), vi16_splat(1));
#endif
}

#ifndef HAVE_LOAD_U32
INLINE vu64 vu64_load_u32(const void *from)
{
    uint32_t narrow __attribute__((vector_size(VECTOR_BYTES / 2)));
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vu64);
}
#endif

/* The larger of each two neighbouring lanes: those of a, and then those of b. */
INLINE vi32 vi32_max_of_pairs(vi32 a, vi32 b)
{
    return (vi32)vi16_in_order(
        (vi16)vi32_max((vi32)vu32_evens((vu32)a, (vu32)b), (vi32)vu32_odds((vu32)a, (vu32)b)));
}

INLINE int32_t vi32_max_across(vi32 v)
{
    UNROLLED
    for (int lanes = LANES; lanes > 1; lanes /= 2)
        v = vi32_max_of_pairs(v, v);
    return v[0];
}

/* Stores past the caches if `streaming`. The address must then be aligned. */
INLINE void vu8_put(void *to, int64_t index, vu8 v, bool streaming)
{
    if (__builtin_expect(streaming, 0))
        vu8_stream((vu8 *)to + index, v);
    else
        vu8_store(to, index, v);
}

#endif
