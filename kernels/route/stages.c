/* route's stages, and the table from its keys to them. */
#include <math.h>

#include "kernels/route/route_stages.h"
#include "kernels/vector/convert.h"
#include "kernels/vector/exp2.h"
#include "kernels/vector/sums.h"

/* Integers in the order of the logits, with the zeros equal and NaN on top. */
INLINE vi32 ranks_of(vf32 logits)
{
    return SELECT(vi32, is_nan(logits), vu32_splat(INT32_MAX), ordered_bits((vi32)(logits + 0.0f)));
}

/* Each round strikes out the last choice, and finds the largest rank in each lane and where that
 * first came. */
static void choose(int32_t *chosen, int64_t top_k, const float *logits, int64_t count)
{
    vi32 ranks[MAX_EXPERTS / LANES];
    const vi32 none = (vi32)vu32_splat(0x80000000);
    const int64_t vectors = ceil_div(count, LANES);
    vi32 places = lane_numbers();
    for (int64_t i = 0; i < vectors; i++, places += LANES)
        ranks[i] = SELECT(vi32, places < (int32_t)count, ranks_of(widen(TK_F32, logits, i)), none);
    for (int32_t k = 0, last = -1; k < top_k; chosen[k++] = last) {
        vi32 best = none, where = none;
        places = lane_numbers();
        for (int64_t i = 0; i < vectors; i++, places += LANES) {
            ranks[i] = SELECT(vi32, places == last, none, ranks[i]);
            where = SELECT(vi32, ranks[i] > best, ~places, where);
            best = vi32_max(best, ranks[i]);
        }
        last = ~vi32_max_across(SELECT(vi32, best == vi32_max_across(best), where, none));
    }
}

static void softmax(float *values, int64_t count)
{
    const int64_t padded = round_up(count, PARTIAL_SUMS);
    for (int64_t i = count; i < padded; i++)
        values[i] = -INFINITY;
    vi32 most = ranks_of(vf32_splat(-INFINITY));
    for (int64_t i = 0; i < padded / LANES; i++)
        most = vi32_max(most, ranks_of(widen(TK_F32, values, i)));
    const vf32 max = (vf32)ordered_bits((vi32)vu32_splat((uint32_t)vi32_max_across(most)));
    vf32 sums[SUM_VECTORS] = {{0}};
    for (int64_t at = 0; at < padded; at += PARTIAL_SUMS) {
        UNROLLED
        for (int k = 0; k < SUM_VECTORS; k++) {
            const vf32 e = exp2_of((widen(TK_F32, values + at, k) - max) * 1.44269502f);
            sums[k] += e;
            vu8_store(values + at, k, (vu8)e);
        }
    }
    const float sum = sum_across(sums);
    for (int64_t i = 0; i < padded / LANES; i++)
        vu8_store(values, i, (vu8)(widen(TK_F32, values, i) / sum));
}

extern const driver tk_route_driver;
extern const float_row_stages FOR_TARGET(float_rows);

static const kernel kernels[] = {
    {0, &tk_route_driver, &(const route_stages){&FOR_TARGET(float_rows), choose, softmax}}};

const kernel_table FOR_TARGET(route) = {0, kernels, COUNT_OF(kernels)};
