/* A norm's first stage, which adds x to the residual and sums the row. */
#ifndef KERNELS_SHARED_NORM_START_H
#define KERNELS_SHARED_NORM_START_H

#include "kernels/shared/norm/norm_stages.h"
#include "kernels/vector/convert.h"
#include "kernels/vector/sums.h"

INLINE void prefetch_next(next_row next, step s)
{
    prefetch(TO_L2, (const void *)next.at, s.at * next.size, 2 * STEP);
    if (next.size == 4)
        prefetch(TO_L2, (const void *)next.at, s.at * 4 + 2 * STEP, 2 * STEP);
}

enum { VECTORS = NORM_SUMS / LANES };

/* Which vector of the partial sums takes vector k of a step. */
INLINE uint64_t sum_number(step s, int k)
{
    return (uint64_t)s.at / STEP % (VECTORS / 4) * 4 + (uint64_t)k;
}

INLINE float total_of(vf32 sums[VECTORS])
{
    UNROLLED
    for (int k = 0; k < SUM_VECTORS; k++)
        sums[k] = (sums[k] + sums[k + SUM_VECTORS]) +
                  (sums[k + 2 * SUM_VECTORS] + sums[k + 3 * SUM_VECTORS]);
    return sum_across(sums);
}

typedef enum norm_terms { VALUES, SQUARES } norm_terms;

INLINE float start_as(norm_terms terms, tk_dtype x, tk_dtype residual, float *v, norm_input in,
                      float *kept)
{
    vf32 sums[VECTORS];
    UNROLLED
    for (int k = 0; k < VECTORS; k++)
        sums[k] = in.continued ? widen(TK_F32, kept, k) : vf32_splat(0);
    spare room[2];
    EACH_STEP_ONCE(s, in.count, STEP, {
        const void *added = step_source(&room[0], in.x, dtype_bytes(x), s);
        prefetch_next(in.next, s);
        vf32 values[4];
        vu8 stored[4];
        if (residual) {
            const void *old = step_source(&room[1], in.residual, dtype_bytes(residual), s);
            UNROLLED
            for (int k = 0; k < 4; k++)
                values[k] = widen(residual, old, k) + widen(x, added, k);
            narrow(residual, values, stored);
            step_write(in.residual, stored, dtype_bytes(residual), s, false);
        }
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 value = residual ? widen(residual, stored, k) : widen(x, added, k);
            vf32 *sum = &sums[sum_number(s, k)];
            *sum = terms == SQUARES ? vf32_fma(value, value, *sum) : *sum + value;
            vu8_store(v + s.at, k, (vu8)value);
        }
    });
    UNROLLED
    for (int k = 0; k < VECTORS; k++)
        vu8_store(kept, k, (vu8)sums[k]);
    return total_of(sums);
}

INLINE float start_from(norm_terms terms, tk_dtype x, float *v, const norm_input *in, float *sums)
{
    return in->residual_dtype == TK_F32    ? start_as(terms, x, TK_F32, v, *in, sums)
           : in->residual_dtype == TK_F16  ? start_as(terms, x, TK_F16, v, *in, sums)
           : in->residual_dtype == TK_BF16 ? start_as(terms, x, TK_BF16, v, *in, sums)
                                           : start_as(terms, x, TK_NO_DTYPE, v, *in, sums);
}

INLINE float start_any(norm_terms terms, float *v, const norm_input *in, float *sums)
{
    return in->x_dtype == TK_F32   ? start_from(terms, TK_F32, v, in, sums)
           : in->x_dtype == TK_F16 ? start_from(terms, TK_F16, v, in, sums)
                                   : start_from(terms, TK_BF16, v, in, sums);
}

#endif
