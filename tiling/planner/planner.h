/* The tiling pass: from arguments and a budget to a key and a tiling struct. */
#ifndef TILING_PLANNER_PLANNER_H
#define TILING_PLANNER_PLANNER_H

#include "tiling/planner/operator.h"

/* Fills all of the plan but its kernel. `split_name` forces a split, or is NULL. */
tk_status tk_tile(plan *p, const operator_def *op, const void *args, const budget *b,
                  const char *split_name, tk_error *error);

/* A split's estimate, with the number of blocks that suits it and the time it would then take. */
typedef struct verdict {
    estimate estimate;
    int blocks;
    double nanoseconds;
} verdict;

verdict tk_weigh_split(const plan *p, int index);

#endif
