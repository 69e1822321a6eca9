/* The tiling pass: from arguments and a budget to a key and a tiling struct. */
#ifndef TILING_PLANNER_PLANNER_H
#define TILING_PLANNER_PLANNER_H

#include "tiling/planner/operator.h"

/* Checks the arguments, and finds the key that selects the kernel. */
tk_status tk_describe_call(plan *p, const operator_def *op, const void *args, const budget *b,
                           tk_error *error);

/* Given the kernel's geometry, chooses the split and fills the rest. `split_name` forces one, or is
 * NULL. With `any_worker`, every thread gets scratch memory, however few the blocks. */
tk_status tk_split_call(plan *p, const char *split_name, bool any_worker, tk_error *error);

/* A split's estimate, with the number of blocks that suits it and the time it would then take. */
typedef struct verdict {
    estimate estimate;
    int blocks;
    double nanoseconds;
} verdict;

verdict tk_weigh_split(const plan *p, int index);

#endif
