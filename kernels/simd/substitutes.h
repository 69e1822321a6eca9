/* Exact stand-ins, in plain vector arithmetic, for the operations that a build has no instruction
 * for. SIMDe's own fallbacks will not do: its multiply-add rounds twice, its masked accesses touch
 * the masked lanes, and its conversions differ out of range. */
#ifndef KERNELS_SIMD_SUBSTITUTES_H
#define KERNELS_SIMD_SUBSTITUTES_H

#ifdef SUBSTITUTE_WIDENING
INLINE vu32 vu32_load_high(const void *from)
{
    uint16_t narrow __attribute__((vector_size(2 * LANES)));
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vu32) << 16;
}

INLINE vi32 vi32_load_i8(const void *from)
{
    int8_t narrow __attribute__((vector_size(LANES)));
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vi32);
}
#endif

#ifndef NATIVE
/* a * b + c, rounded once. The product is exact in f64, but rounding the sum to f64 and then to f32
 * could round twice the same way. So the sum is rounded to odd: if it is inexact and its last bit
 * is even, it moves one place toward the true value, and can no longer pass for a tie. */
static __attribute__((noinline, unused)) vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    typedef double wide __attribute__((vector_size(2 * VECTOR_BYTES)));
    typedef uint64_t wide_bits __attribute__((vector_size(2 * VECTOR_BYTES)));
    const wide exact = __builtin_convertvector(a, wide) * __builtin_convertvector(b, wide);
    const wide addend = __builtin_convertvector(c, wide);
    const wide sum = exact + addend;
    const wide addend_taken = sum - exact; /* Knuth's two-sum */
    const wide lost = (exact - (sum - addend_taken)) + (addend - addend_taken);

    /* The magnitude of `lost` is 0 if the sum is exact, and NaN if the sum is not finite. */
    const wide_bits magnitude = (wide_bits)lost & INT64_MAX;
    const wide_bits inexact = (-magnitude & (magnitude - 0x7FF0000000000000)) >> 63;
    const wide_bits overshot = ((wide_bits)lost ^ (wide_bits)sum) >> 63 & inexact;
    return __builtin_convertvector((wide)(((wide_bits)sum - overshot) | inexact), vf32);
}

/* The nearest integer, ties to even, for magnitudes below 2^22. Adding 1.5 * 2^23 leaves no room
 * for a fraction. */
INLINE vi32 vf32_round(vf32 v)
{
    const vf32 magic = vf32_splat(0x1.8p23f);
    return (vi32)((vu32)(v + magic) - (vu32)magic);
}

/* The same for any value: NaN gives 0, and one beyond int16 something that saturates alike. */
INLINE vi32 vf32_round_any(vf32 v)
{
    const vi32 number = ((vi32)v & INT32_MAX) <= 0x7F800000;
    return vf32_round(vf32_max(vf32_min(v, vf32_splat(32767)), vf32_splat(-32768))) & number;
}

/* Exact. Multiplying by 2^112 corrects the exponent's bias, and normalises subnormals. */
INLINE vf32 vf32_load_f16(const void *from)
{
    const vu32 half = vu32_load_high(from);
    const vi32 magnitude = (vi32)((half & INT32_MAX) >> 3);
    const vi32 finite = (vi32)((vf32)magnitude * 0x1p112f);
    const vi32 special = (magnitude >= 0x0F800000) & 0x7F800000;
    return (vf32)((vu32)(finite | special) | (half & 0x80000000));
}

/* Adding a power of two whose last place is f16's last place for this value has the adder round it.
 * The low bits of the sum then count those places. */
INLINE vi32 f16_bits(vf32 v)
{
    const vi32 magnitude = (vi32)v & INT32_MAX;
    const vi32 bounded = SELECT(vi32, magnitude > 0x47800000, vu32_splat(0x47800000), magnitude);
    const vi32 binade = vi32_max(bounded & 0x7F800000, (vi32)vf32_splat(0x1p-14f));
    const vi32 magic = binade + (13 << 23);
    const vi32 code = (vi32)((vf32)bounded + (vf32)magic) - magic + ((binade >> 13) - (113 << 10));
    return code | ((magnitude > 0x7F800000) & 0x200) | ((vi32)v >> 31 & -0x8000);
}

/* Two vectors as f16, in order: to nearest even, overflowing to infinity. A NaN stays some NaN. */
INLINE vu16 vf32_to_f16(vf32 a, vf32 b)
{
    return (vu16)vi16_in_order(vi16_pack(f16_bits(a), f16_bits(b)));
}
#endif

#ifndef HAVE_STREAM
/* A store to an aligned address that bypasses the caches where the target can. */
INLINE void vu8_stream(void *to, vu8 v)
{
    vu8_store(to, 0, v);
}
#endif

#ifndef HAVE_TAILS
/* Fills `count` vectors with `bytes` bytes and then zeros, reading nothing more. */
INLINE void tail_load(vu8 *vectors, int count, const void *from, int64_t bytes)
{
    UNROLLED
    for (int i = 0; i < count; i++)
        vectors[i] = vu8_splat(0);
    memcpy(vectors, from, (size_t)bytes);
}

/* Stores the first `bytes` bytes of some vectors, and touches nothing more. */
INLINE void tail_store(void *to, const vu8 *vectors, int64_t bytes)
{
    memcpy(to, vectors, (size_t)bytes);
}
#endif

#endif
