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

/* The rest of the tree after join_sums, for four such vectors at once. Each lane i of a group of
 * four gets the sum of v[i]. */
INLINE vf32 sum_each(const vf32 v[4])
{
    vf32 sums = add_pairs(add_pairs(v[0], v[1]), add_pairs(v[2], v[3]));
    UNROLLED
    for (int lanes = LANES; lanes > 4; lanes /= 2)
        sums = add_pairs(sums, sums);
    return sums;
}

/* The same for the largest lane. */
INLINE vi32 max_each(const vi32 v[4])
{
    vi32 most = vi32_max_of_pairs(vi32_max_of_pairs(v[0], v[1]), vi32_max_of_pairs(v[2], v[3]));
    UNROLLED
    for (int lanes = LANES; lanes > 4; lanes /= 2)
        most = vi32_max_of_pairs(most, most);
    return most;
}

#endif
