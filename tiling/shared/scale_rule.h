/* How a dynamic scale follows from the largest magnitude under it, the absmax. */
#ifndef TILING_SHARED_SCALE_RULE_H
#define TILING_SHARED_SCALE_RULE_H

#include <stdbool.h>

#include "tilekey/descriptor.h"

typedef struct scale_rule {
    float largest; /* Q: what the absmax is scaled to */
    float floor, ceiling;
    bool stores_multiplier; /* Q / absmax, and not absmax / Q */
} scale_rule;

static inline double real_or(tk_scalar number, double unset)
{
    return number.kind == TK_UNSET     ? unset
           : number.kind == TK_INTEGER ? (double)number.as.integer
                                       : number.as.real;
}

/* An attribute that, if it is set, must be from `least` to `most`. */
tk_status tk_check_number(tk_scalar number, const char *name, double least, double most,
                          tk_error *error);

/* `unused` says why the call takes neither, or is NULL if it does. */
tk_status tk_check_absmax_bounds(tk_scalar floor, tk_scalar ceiling, const char *unused,
                                 tk_error *error);

scale_rule tk_scale_rule(tk_dtype out_dtype, tk_scalar floor, tk_scalar ceiling,
                         bool stores_multiplier);

/* The columns that may share a scale; 0 is the whole row. */
extern const tk_choice tk_block_size_choices[];

#endif
