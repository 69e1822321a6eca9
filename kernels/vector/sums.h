/* Float sums that have one order on every target: element i goes to partial sum i mod 16, and
 * neighbours are then added in pairs. */
#ifndef KERNELS_VECTOR_SUMS_H
#define KERNELS_VECTOR_SUMS_H

#include "kernels/simd/simd.h"

enum { PARTIAL_SUMS = 16, SUM_VECTORS = PARTIAL_SUMS / LANES };

/* The sums of each two neighbouring lanes: those of a, and then those of b. */
INLINE vf32 add_pairs(vf32 a, vf32 b)
{
    return (vf32)vi16_in_order(
        (vi16)((vf32)vu32_evens((vu32)a, (vu32)b) + (vf32)vu32_odds((vu32)a, (vu32)b)));
}

/* As many levels of the tree as leave one vector. */
INLINE vf32 join_sums(const vf32 sums[SUM_VECTORS])
{
#if VECTOR_BYTES == 64
    return sums[0];
#elif VECTOR_BYTES == 32
    return add_pairs(sums[0], sums[1]);
#else
    return add_pairs(add_pairs(sums[0], sums[1]), add_pairs(sums[2], sums[3]));
#endif
}

/* The whole tree. */
INLINE float sum_across(const vf32 sums[SUM_VECTORS])
{
    vf32 v = join_sums(sums);
    UNROLLED
    for (int lanes = LANES; lanes > 1; lanes /= 2)
        v = add_pairs(v, v);
    return v[0];
}

/* The rest of the tree after join_sums, for up to LANES such vectors at once, which it changes.
 * Lane i gets the sum of v[i]. */
INLINE vf32 sum_each(vf32 *v, int count)
{
    UNROLLED
    for (int lanes = LANES; lanes > 1; lanes /= 2, count = (count + 1) / 2)
        for (int i = 0; i < count; i += 2)
            v[i / 2] = add_pairs(v[i], v[i + (i + 1 < count)]);
    return v[0];
}

/* The same for the largest lane. */
INLINE vi32 max_each(vi32 *v, int count)
{
    UNROLLED
    for (int lanes = LANES; lanes > 1; lanes /= 2, count = (count + 1) / 2)
        for (int i = 0; i < count; i += 2)
            v[i / 2] = vi32_max_of_pairs(v[i], v[i + (i + 1 < count)]);
    return v[0];
}

#endif
