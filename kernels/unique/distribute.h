/* The sort that distributes the keys into buckets first. */
#ifndef KERNELS_UNIQUE_DISTRIBUTE_H
#define KERNELS_UNIQUE_DISTRIBUTE_H

#include "kernels/unique/job.h"

/* With no index to carry, narrow keys sort so fast that a search among splitters takes more than
 * three blocks to pay for itself. */
HOT bool is_left_to_one_block(const job *j, bool searched)
{
    return !j->wide && !j->inverse && j->tiling->sorted && !has_distinct_nans(j) &&
           j->blocks <= (searched ? 3 : 1);
}

/* Returns false, from the second of its phases on, if the keys do not spread over the buckets. */
bool tk_unique_by_buckets(const job *j, int phase);

#endif
