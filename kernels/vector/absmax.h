/* Dynamic scales for many short spans. A vector holds the largest magnitudes of as many spans as it
 * has lanes, so that they share the reduction and the divisions. */
#ifndef KERNELS_VECTOR_ABSMAX_H
#define KERNELS_VECTOR_ABSMAX_H

#include "kernels/vector/convert.h"
#include "tiling/shared/scale_rule.h"

INLINE vi32 higher(int64_t size, vi32 absmax, vu8 values)
{
    return size == 4 ? vi32_max(absmax, magnitude_bits((vf32)values))
                     : (vi32)vi16_max((vi16)absmax, (vi16)values & INT16_MAX);
}

/* A vector whose largest lane starts with the bits of a span's largest magnitude. Halves are
 * compared as they are, two to a lane. */
INLINE vi32 absmax_lanes(tk_dtype dtype, const char *span, int64_t count)
{
    const int64_t size = dtype_bytes(dtype);
    vi32 absmax = {0};
    spare room;
    if (__builtin_constant_p(count) && count * size % VECTOR_BYTES == 0) {
        UNROLLED
        for (int64_t k = 0; k < count * size / VECTOR_BYTES; k++)
            absmax = higher(size, absmax, vu8_load(span, k));
    } else {
        EACH_STEP(s, count, STEP, {
            const void *values = step_source(&room, span, size, s);
            UNROLLED
            for (int k = 0; k < size; k++)
                absmax = higher(size, absmax, vu8_load(values, k));
        });
    }
    return size == 4 ? absmax : vi32_max(absmax, (vi32)((vu32)absmax << 16));
}

/* Lane j gets the largest lane of tree[j]. The rest of the tree is room for the work. */
INLINE vi32 max_of_each(vi32 tree[2 * LANES])
{
    UNROLLED
    for (int j = 0; j < LANES - 1; j++)
        tree[LANES + j] = vi32_max_of_pairs(tree[2 * j], tree[2 * j + 1]);
    return tree[2 * LANES - 2];
}

/* The largest magnitudes of up to LANES spans of `count` elements, `stride` bytes apart, as the
 * bits of f32. Spare lanes are 0. */
INLINE vi32 absmax_of(tk_dtype dtype, const char *first, int64_t stride, int64_t spans,
                      int64_t count)
{
    vi32 tree[2 * LANES];
    for (int j = 0; j < LANES; j++)
        tree[j] = j < spans ? absmax_lanes(dtype, first + j * stride, count) : (vi32){0};
    const vi32 absmax = max_of_each(tree);
    if (dtype != TK_F16)
        return dtype == TK_BF16 ? absmax & ~0xFFFF : absmax;
    const vi16 halves = vi16_in_order(vi16_pack(absmax >> 16, absmax >> 16));
    return (vi32)widen(TK_F16, &halves, 0);
}

typedef struct lane_scales {
    vf32 multiplier, stored;
    vi32 non_finite; /* the span has a NaN or an infinity: the multiplier is 0, and NaN is stored */
} lane_scales;

INLINE lane_scales unless_non_finite(vi32 absmax, vf32 multiplier, vf32 stored)
{
    const vi32 non_finite = absmax >= F32_INFINITY;
    return (lane_scales){(vf32)((vi32)multiplier & ~non_finite),
                         (vf32)SELECT(vi32, non_finite, vu32_splat(F32_NAN), stored), non_finite};
}

INLINE lane_scales scaling_of(const scale_rule *rule, vi32 absmax)
{
    const vf32 bounded =
        vf32_max(vf32_min((vf32)absmax, vf32_splat(rule->ceiling)), vf32_splat(rule->floor));
    const vf32 multiplier = rule->largest / bounded;
    return unless_non_finite(absmax, multiplier,
                             rule->stores_multiplier ? multiplier : bounded / rule->largest);
}

#endif
