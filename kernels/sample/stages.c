/* sample's stages, and the table from its keys to them. */
#define COMPACT_IF_PORTABLE
#include <math.h>

#include "kernels/sample/sample_stages.h"
#include "kernels/vector/convert.h"
#include "kernels/vector/exp2.h"
#include "kernels/vector/sums.h"

enum { LOGITS_PREFETCH_BYTES = 4096 };

INLINE vi32 keys_at(const int32_t *keys, int k)
{
    return (vi32)vu8_load(keys, k);
}

/* Adding 0 makes the two zeros equal. */
INLINE void read_tile(tk_dtype dtype, int32_t *keys, int32_t *maxima, const void *logits,
                      int64_t count)
{
    const int64_t size = dtype_bytes(dtype);
    spare room;
    EACH_STEP_ONCE(s, count, STEP, {
        const void *values = step_source(&room, logits, size, s);
        prefetch(TO_L2, logits, s.at * size + LOGITS_PREFETCH_BYTES, STEP * size);
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = widen(dtype, values, k) + 0.0f;
        settle_nans(v);
        UNROLLED
        for (int k = 0; k < 4; k++) {
            vi32 key = ordered_bits((vi32)v[k]);
            if (s.partial)
                key = SELECT(vi32, lane_numbers() < (int32_t)s.count - k * LANES, key,
                             vu32_splat((uint32_t)NO_KEY));
            vu8_store(keys + s.at, k, (vu8)key);
            vu8_store(maxima + s.at, k, (vu8)vi32_max(keys_at(maxima + s.at, k), key));
        }
    });
}

static int32_t largest(const int32_t *keys, int64_t count)
{
    vi32 most = keys_at(keys, 0);
    for (int64_t at = LANES; at < count; at += LANES)
        most = vi32_max(most, keys_at(keys + at, 0));
    return vi32_max_across(most);
}

/* Each two lanes as one sum of 64 bits. */
INLINE vu64 in_pairs(vi32 v)
{
    return ((vu64)v & 0xFFFFFFFF) + ((vu64)v >> 32);
}

INLINE int64_t total_of(vu64 sums)
{
    uint64_t total = 0;
    UNROLLED
    for (int i = 0; i < LANES / 2; i++)
        total += sums[i];
    return (int64_t)total;
}

static int64_t count_from(const int32_t *keys, int64_t count, int32_t least)
{
    vi32 counts = {0};
    for (int64_t at = 0; at < count; at += LANES)
        counts -= keys_at(keys + at, 0) >= least;
    return total_of(in_pairs(counts));
}

/* Two weights fit in 32 bits. */
static int64_t sum_from(const int32_t *keys, int64_t count, int32_t least)
{
    vu64 sums = {0};
    for (int64_t at = 0; at < count; at += 2 * LANES) {
        const vi32 a = keys_at(keys + at, 0), b = keys_at(keys + at, 1);
        sums += in_pairs((vi32)((vu32)(a & (a >= least)) + (vu32)(b & (b >= least))));
    }
    return total_of(sums);
}

/* Most steps have nothing to keep. The others give a bit for each key, with no branch on it. */
static void keep_from(list *to, list from, int32_t least)
{
    int32_t *keys = to->keys, *tokens = to->tokens;
    int64_t kept = 0;
    for (int64_t at = 0; at < from.count; at += STEP) {
        vi32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = keys_at(from.keys + at, k);
        if (!vu8_any((vu8)(vi32_max(vi32_max(v[0], v[1]), vi32_max(v[2], v[3])) >= least)))
            continue;
        const vu8 chosen = packed(v[0] >= least, v[1] >= least, v[2] >= least, v[3] >= least);
        for (uint64_t bits = vu8_signs(vu8_in_order(chosen)); bits; bits &= bits - 1, kept++) {
            const int64_t i = at + __builtin_ctzll(bits);
            keys[kept] = from.keys[i];
            tokens[kept] = from.tokens ? from.tokens[i] : (int32_t)i;
        }
    }
    to->count = kept;
}

/* NO_KEY is raised to minus infinity's. */
INLINE vf32 power_of(vi32 keys, float max, float factor)
{
    const vi32 lowest = ordered_bits((vi32)vf32_splat(-INFINITY));
    return exp2_of(((vf32)ordered_bits(vi32_max(keys, lowest)) - max) * factor);
}

static void weigh(int32_t *weights, const int32_t *keys, int64_t count, float max, float factor)
{
    for (int64_t at = 0; at < count; at += STEP) {
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 power = power_of(keys_at(keys + at, k), max, factor);
            const vi32 weight = __builtin_convertvector(power * (float)WHOLE_WEIGHT + 0.5f, vi32);
            vu8_store(weights + at, k, (vu8)weight);
        }
    }
}

static float sum_powers(const int32_t *keys, int64_t count, float max, float factor)
{
    vf32 sums[SUM_VECTORS] = {{0}};
    for (int64_t at = 0; at < count; at += PARTIAL_SUMS) {
        UNROLLED
        for (int k = 0; k < SUM_VECTORS; k++)
            sums[k] += power_of(keys_at(keys + at, k), max, factor);
    }
    return sum_across(sums);
}

/* ---- One list makes both the functions and the table's rows ---- */

#define EACH_KERNEL(X) X(F32) X(F16) X(BF16)

#define STAGE(dtype)                                                                            \
    static void read_##dtype(int32_t *keys, int32_t *maxima, const void *logits, int64_t count) \
    {                                                                                           \
        read_tile(TK_##dtype, keys, maxima, logits, count);                                     \
    }
EACH_KERNEL(STAGE)

#define ROW(dtype)                                                                         \
    {KEY_FIELD(SAMPLE_LOGITS_SHIFT, TK_##dtype), &tk_sample_driver,                        \
     &(const sample_stages){read_##dtype, largest, count_from, sum_from, keep_from, weigh, \
                            sum_powers}},
static const kernel kernels[] = {EACH_KERNEL(ROW)};

const kernel_table FOR_TARGET(sample) = {KEY_FIELD(SAMPLE_LOGITS_SHIFT, 63), kernels,
                                         COUNT_OF(kernels)};
