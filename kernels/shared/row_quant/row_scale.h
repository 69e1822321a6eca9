/* The scale of a whole row, from its largest magnitude. */
#ifndef KERNELS_SHARED_ROW_QUANT_ROW_SCALE_H
#define KERNELS_SHARED_ROW_QUANT_ROW_SCALE_H

#include <math.h>
#include <string.h>

#include "tiling/shared/scale_rule.h"

typedef struct row_scale {
    float multiplier, scale, zero_point;
} row_scale;

/* The caller quantises zeros in place of such a row. */
#define NON_FINITE_ROW ((row_scale){0, NAN, 0})

static inline float larger(float a, float b)
{
    return a > b ? a : b;
}

static inline float float_of(int32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline row_scale symmetric_scale(const scale_rule *rule, int32_t absmax_bits)
{
    const float absmax = float_of(absmax_bits);
    const float bounded = larger(absmax < rule->ceiling ? absmax : rule->ceiling, rule->floor);
    return isfinite(absmax) ? (row_scale){rule->largest / bounded, bounded / rule->largest, 0}
                            : NON_FINITE_ROW;
}

/* A range that is narrow for its distance from zero is widened, so that the zero point stays exact
 * in an f32. An empty row's extremes have crossed. */
static inline row_scale asymmetric_scale(const scale_rule *rule, int32_t absmax_bits, float least,
                                         float largest)
{
    const float absmax = float_of(absmax_bits);
    const float width = larger(larger(largest - least, absmax * 0x1p-15f), rule->floor);
    const float scale = width / 255, low = least <= largest ? least : 0;
    return isfinite(absmax) && isfinite(width)
               ? (row_scale){1 / scale, scale, rintf(-128 - low / scale)}
               : NON_FINITE_ROW;
}

static inline float stored_scale(const scale_rule *rule, row_scale s)
{
    return rule->stores_multiplier && s.multiplier != 0 ? s.multiplier : s.scale;
}

#endif
