#include "tiling/shared/scale_rule.h"

#include <float.h>
#include <math.h>

#include "tiling/base/error.h"

#define DEFAULT_FLOOR 1e-8
#define LEAST_FLOOR 1e-30 /* so that Q / absmax is finite for every Q */

const tk_choice tk_block_size_choices[] = {{"none", 0}, {"32", 32}, {"64", 64}, {"128", 128}, {0}};

tk_status tk_check_number(tk_scalar number, const char *name, double least, double most,
                          tk_error *error)
{
    const double value = real_or(number, least);
    if (value >= least && value <= most)
        return TK_OK;
    return FAIL(error, TK_ERROR_ARGUMENT, "%s is %g, but it must be from %g to %g", name, value,
                least, most);
}

tk_status tk_check_absmax_bounds(tk_scalar floor, tk_scalar ceiling, const char *unused,
                                 tk_error *error)
{
    if (floor.kind == TK_UNSET && ceiling.kind == TK_UNSET)
        return TK_OK;
    if (unused)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is set, but %s",
                    floor.kind != TK_UNSET ? "top_floor" : "top_ceiling", unused);
    TRY(tk_check_number(floor, "top_floor", LEAST_FLOOR, FLT_MAX, error));
    return tk_check_number(ceiling, "top_ceiling", real_or(floor, DEFAULT_FLOOR), INFINITY, error);
}

static float largest_of(tk_dtype out_dtype)
{
    switch (out_dtype) {
    case TK_INT4:
        return 7;
    case TK_E4M3FN:
        return 448;
    case TK_E5M2:
        return 57344;
    case TK_HIFLOAT8:
        return 15; /* above this it has fewer fraction bits */
    default:
        return 127;
    }
}

scale_rule tk_scale_rule(tk_dtype out_dtype, tk_scalar floor, tk_scalar ceiling,
                         bool stores_multiplier)
{
    return (scale_rule){largest_of(out_dtype), (float)real_or(floor, DEFAULT_FLOOR),
                        (float)real_or(ceiling, INFINITY), stores_multiplier};
}
