/* unique's stages, and the table from its keys to them. */
#include "kernels/unique/unique_stages.h"

#include "kernels/shared/short_rows/repeat.h"
#include "kernels/vector/loop.h"

enum { PREFETCH_BYTES = 4096 };

/* ---- Keys ---- */

/* The same text serves lanes of 32 bits and of 64. The running bounds are kept with their top bit
 * flipped, because every target can compare with a sign.  */
#define DEFINE_KEYS(name, lanes, signed_lanes, scalar, signed_scalar, load)                 \
    INLINE void name(tk_dtype dtype, void *keys, const void *values, int64_t count,         \
                     bool descending, key_range *seen)                                      \
    {                                                                                       \
        enum { LENGTH = VECTOR_BYTES / sizeof(scalar) };                                    \
        const key_code code = key_code_of(dtype);                                           \
        const scalar top = (scalar)1 << (8 * sizeof(scalar) - 1), sign = (scalar)code.sign, \
                     ones = (scalar)code.ones;                                              \
        const scalar flip = descending ? ones : 0;                                          \
        signed_lanes least = (signed_lanes)((lanes){0} + (top - 1)), most = ~least;         \
        spare room;                                                                         \
        EACH_STEP(s, count, LENGTH, {                                                       \
            const void *source = step_source(&room, values, dtype_bytes(dtype), s);         \
            prefetch(TO_L2, source, PREFETCH_BYTES, 1);                                     \
            const lanes bits = load(dtype, source);                                         \
            const signed_lanes magnitude = (signed_lanes)(bits & (ones >> 1));              \
            lanes key = (dtype == TK_BOOL ? (lanes)(bits != 0) & 1 : bits ^ sign) ^ flip;   \
            if (code.nan) {                                                                 \
                const lanes negative =                                                      \
                    (lanes)((signed_lanes)bits != magnitude) & (lanes)(magnitude > 0);      \
                key = (((lanes)magnitude | sign) ^ (negative & ones) ^ flip) |              \
                      ((lanes)(magnitude > (signed_scalar)code.infinity) & ones);           \
            }                                                                               \
            if (keys)                                                                       \
                step_write(keys, (const vu8[]){(vu8)key}, sizeof(scalar), s, false);        \
            for (int64_t i = s.count; i < LENGTH; i++)                                      \
                key[i] = key[0]; /* padding must not widen the bounds */                    \
            const signed_lanes ordered = (signed_lanes)(key ^ top);                         \
            least = SELECT(signed_lanes, ordered < least, ordered, least);                  \
            most = SELECT(signed_lanes, ordered > most, ordered, most);                     \
        });                                                                                 \
        for (int i = 0; i < LENGTH; i++) {                                                  \
            const uint64_t low = (scalar)least[i] ^ top, high = (scalar)most[i] ^ top;      \
            seen->least = low < seen->least ? low : seen->least;                            \
            seen->most = high > seen->most ? high : seen->most;                             \
        }                                                                                   \
    }

INLINE vu32 load_32(tk_dtype dtype, const void *from)
{
    return dtype_bytes(dtype) == 1   ? (vu32)vi32_load_i8(from) & 0xFF
           : dtype_bytes(dtype) == 2 ? vu32_load_high(from) >> 16
                                     : (vu32)vu8_load(from, 0);
}

INLINE vu64 load_64(tk_dtype dtype, const void *from)
{
    (void)dtype;
    return (vu64)vu8_load(from, 0);
}

DEFINE_KEYS(keys_of_32, vu32, vi32, uint32_t, int32_t, load_32)
DEFINE_KEYS(keys_of_64, vu64, vi64, uint64_t, int64_t, load_64)

INLINE trend find_trend(int64_t key_bytes, const char *keys, int64_t count)
{
    const int64_t length = VECTOR_BYTES / key_bytes;
    trend bytes = {0};
    spare room[2];
    EACH_STEP_ONCE(s, count - 1, length, {
        const vu8 a = vu8_load(step_source(&room[0], keys, key_bytes, s), 0),
                  b = vu8_load(step_source(&room[1], keys + key_bytes, key_bytes, s), 0);
        const bool wide = key_bytes == 8;
        bytes.rises += __builtin_popcountll(
            vu8_signs(wide ? (vu8)((vu64)b > (vu64)a) : (vu8)((vu32)b > (vu32)a)));
        bytes.falls += __builtin_popcountll(
            vu8_signs(wide ? (vu8)((vu64)b < (vu64)a) : (vu8)((vu32)b < (vu32)a)));
        if (bytes.rises && bytes.falls)
            return bytes;
    });
    return (trend){bytes.rises / key_bytes, bytes.falls / key_bytes};
}

static trend find_trend_32(const void *keys, int64_t count)
{
    return find_trend(4, keys, count);
}

static trend find_trend_64(const void *keys, int64_t count)
{
    return find_trend(8, keys, count);
}

/* ---- Sortable words ---- */

enum { WORDS = VECTOR_BYTES / 8 };

INLINE void pack(int64_t key_bytes, uint64_t *words, const void *keys, int64_t count,
                 int64_t first_index, packing how)
{
    vu64 lane;
    for (int i = 0; i < WORDS; i++)
        lane[i] = (uint64_t)i;
    const uint64_t index_mask = (UINT64_C(1) << how.index_bits) - 1;
    spare room;
    EACH_STEP(s, count, WORDS, {
        const void *source = step_source(&room, keys, key_bytes, s);
        const vu64 key = key_bytes == 8 ? (vu64)vu8_load(source, 0) : vu64_load_u32(source);
        const vu8 word = (vu8)((key - how.least) >> how.dropped_bits << how.index_bits |
                               ((lane + (uint64_t)(first_index + s.at)) & index_mask));
        step_write(words, &word, 8, s, false);
    });
}

static void pack_32(uint64_t *words, const void *keys, int64_t count, int64_t first_index,
                    packing how)
{
    pack(4, words, keys, count, first_index, how);
}

static void pack_64(uint64_t *words, const void *keys, int64_t count, int64_t first_index,
                    packing how)
{
    pack(8, words, keys, count, first_index, how);
}

/* ---- A bucket's words ---- */

/* Two vectors of 64-bit lanes as one of their low halves. */
INLINE vu32 low_halves(vu64 a, vu64 b)
{
    return (vu32)vi16_in_order((vi16)vu32_evens((vu32)a, (vu32)b));
}

INLINE uint64_t abridge(int64_t key_bytes, uint32_t *words, const void *keys, int64_t count,
                        int index_bits, int digit_bits)
{
    key_range seen = {UINT64_MAX, 0};
    if (key_bytes == 8)
        keys_of_64(TK_UINT64, NULL, keys, count, false, &seen);
    else
        keys_of_32(TK_UINT32, NULL, keys, count, false, &seen);
    const int dropped = (int)max64(0, bits_in((seen.most - seen.least) | 1) - digit_bits);

    vu32 lane;
    for (int i = 0; i < LANES; i++)
        lane[i] = (uint32_t)i;
    spare room;
    EACH_STEP(s, count, LANES, {
        const void *from = step_source(&room, keys, key_bytes, s);
        const vu32 digits = key_bytes == 8
                                ? low_halves(((vu64)vu8_load(from, 0) - seen.least) >> dropped,
                                             ((vu64)vu8_load(from, 1) - seen.least) >> dropped)
                                : ((vu32)vu8_load(from, 0) - (uint32_t)seen.least) >> dropped;
        const vu8 word = (vu8)(digits << index_bits | (lane + (uint32_t)s.at));
        step_write(words, &word, 4, s, false);
    });
    return seen.least;
}

static uint64_t abridge_32(uint32_t *words, const void *keys, int64_t count, int index_bits,
                           int digit_bits)
{
    return abridge(4, words, keys, count, index_bits, digit_bits);
}

static uint64_t abridge_64(uint32_t *words, const void *keys, int64_t count, int index_bits,
                           int digit_bits)
{
    return abridge(8, words, keys, count, index_bits, digit_bits);
}

/* ---- Values from keys ---- */

/* A NaN's key never comes here: its group is the first or the last. Within a vector that has
 * repeats, each writes over its group's entry, which spares a branch. */
INLINE written_groups write_groups(tk_dtype dtype, char *output, int64_t *counts, const char *keys,
                                   int64_t count, bool descending)
{
    const int64_t size = dtype_bytes(dtype), length = VECTOR_BYTES / size;
    const key_code code = key_code_of(dtype);
    const vu8 sign = splat_bits(size, code.sign), flip = vu8_splat(descending ? 0xFF : 0);
    int64_t rank = 0, head = 0;
    for (int64_t at = 0; size >= 4 && at + length < count; at += length) {
        const vu8 key = vu8_load(keys + at * size, 0), next = vu8_load(keys + (at + 1) * size, 0);
        const uint64_t ends =
            vu8_signs(size == 8 ? (vu8)((vu64)key != (vu64)next) : (vu8)((vu32)key != (vu32)next));
        prefetch(TO_L2, keys + at * size, PREFETCH_BYTES, 1);
        prefetch(TO_L2, output + rank * size, PREFETCH_BYTES, 1);
        if (counts)
            prefetch(TO_L2, counts + rank, PREFETCH_BYTES, 8 * length);
        vu8 value = key ^ flip ^ sign;
        if (code.nan)
            value ^= (size == 8 ? (vu8)((vi64)value < 0) : (vu8)((vi32)value < 0)) & ~sign;

        if (ends == UINT64_MAX >> (64 - VECTOR_BYTES)) {
            vu8_store(output + rank * size, 0, value);
            for (int k = 0; counts && k < 8 / size; k++)
                vu8_store(counts + rank, k, splat_bits(8, 1));
            if (counts)
                counts[rank] = at + 1 - head;
            rank += length;
            head = at + length;
        } else if (ends) {
            UNROLLED
            for (int64_t i = 0; i < length; i++) {
                const int64_t is_end = (int64_t)(ends >> i * size & 1);
                memcpy(output + rank * size, (const char *)&value + i * size, (size_t)size);
                if (counts) {
                    counts[rank] = at + i + 1 - head;
                    head += (at + i + 1 - head) & -is_end;
                }
                rank += is_end;
            }
            head = at + bits_in(ends) / size;
        }
    }
    return (written_groups){rank, head};
}

/* ---- Heads ---- */

/* A bit for each of eight words that differs from the one before it, above its index. */
INLINE unsigned changes(const uint64_t *words, int index_bits)
{
    uint64_t same = 0; /* eight bits for each */
    UNROLLED
    for (int k = 0; k < 8 / WORDS; k++) {
        const vu64 difference =
            ((vu64)vu8_load(words, k) ^ (vu64)vu8_load(words - 1, k)) >> index_bits;
        same |= vu8_signs((vu8)(difference == 0)) << k * VECTOR_BYTES;
    }
    return (unsigned)((~same & 0x8040201008040201) * 0x0101010101010101 >> 56);
}

/* Compaction, four places at a time: the table has the set bits' numbers, and then anything. */
INLINE int64_t *append_places(int64_t *heads, unsigned bits, int64_t first)
{
    static const _Alignas(32) int64_t places[16][4] = {
        {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    typedef int64_t four __attribute__((vector_size(32), aligned(8), may_alias));
    *(four *)heads = *(const four *)places[bits] + first;
    return heads + __builtin_popcount(bits);
}

static int64_t find_heads(int64_t *heads, const uint64_t *words, int64_t count, int index_bits)
{
    if (count == 0)
        return 0;
    int64_t *next = heads, at = 1;
    *next++ = 0;
    for (; at + 8 <= count; at += 8) {
        const unsigned bits = changes(words + at, index_bits);
        next = append_places(append_places(next, bits & 15, at), bits >> 4, at + 4);
    }
    uint64_t tail[9] = {0};
    memcpy(tail, words + at - 1, (size_t)(count - at + 1) * sizeof *tail);
    for (unsigned bits = changes(tail + 1, index_bits) & ((1U << (count - at)) - 1); bits;
         bits &= bits - 1)
        *next++ = at + __builtin_ctz(bits);
    return next - heads;
}

/* ---- One list makes both the functions and the table's rows ---- */

#define STAGE(dtype, name, base)                                                                \
    static void keys_of_##dtype(void *keys, const void *values, int64_t count, bool descending, \
                                key_range *seen)                                                \
    {                                                                                           \
        if (dtype_bytes(TK_##dtype) == 8)                                                       \
            keys_of_64(TK_##dtype, keys, values, count, descending, seen);                      \
        else                                                                                    \
            keys_of_32(TK_##dtype, keys, values, count, descending, seen);                      \
    }                                                                                           \
    static written_groups groups_of_##dtype(void *output, int64_t *counts, const void *keys,    \
                                            int64_t count, bool descending)                     \
    {                                                                                           \
        return counts ? write_groups(TK_##dtype, output, counts, keys, count, descending)       \
                      : write_groups(TK_##dtype, output, NULL, keys, count, descending);        \
    }
UNIQUE_DTYPES(STAGE)

#define BY_WIDTH(dtype, stage)                                                              \
    (TK_##dtype == TK_INT64 || TK_##dtype == TK_UINT64 || TK_##dtype == TK_F64 ? stage##_64 \
                                                                               : stage##_32)
#define ROW(dtype, name, base)                                                                   \
    {base, &tk_unique_driver,                                                                    \
     &(const unique_stages){keys_of_##dtype, BY_WIDTH(dtype, find_trend), BY_WIDTH(dtype, pack), \
                            find_heads, BY_WIDTH(dtype, abridge), groups_of_##dtype}},
static const kernel kernels[] = {UNIQUE_DTYPES(ROW)};

const kernel_table FOR_TARGET(unique) = {0xFFFF, kernels, COUNT_OF(kernels)};
