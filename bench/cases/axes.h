/* Options that take lists and ranges: what a sweep tries, and the cores that `explain` plans for.
 */
#ifndef BENCH_CASES_AXES_H
#define BENCH_CASES_AXES_H

#include "bench/cases/command.h"
#include "lab/race.h"

/* A list such as "1,2,8..64" of whole numbers, or with no `most` of sizes. A range doubles, or else
 * counts by ones. It is empty if the option was not given. */
numbers numbers_given(const invocation *v, const char *name, int64_t most, bool doubles);

/* An axis with one value also sets that option of the request, and so of the default plan. The
 * result holds until the next call. */
const axes *read_axes(request *r, const invocation *v);

// clang-format off
#define AXIS_OPTIONS \
    {"split", "A,B", "try only these splits"}, \
    {"blocks", "1..8,16", "these numbers of blocks; a range has every one"}, \
    {"tile", "4K,8K", "these budgets for a tile; a range doubles"}
#define MORE_AXIS_OPTIONS \
    {"isa", "A,B", "these targets"}, \
    {"schedule", "claimed,fixed", "whether a free thread takes pieces of others' blocks"}, \
    {"shares", "SPLIT:0,N,...", "also try blocks that start at these units, and end at the last"}
// clang-format on

#endif
