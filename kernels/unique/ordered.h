/* Keys that are in order, rising or falling: as the input came, or once they have been sorted. */
#ifndef KERNELS_UNIQUE_ORDERED_H
#define KERNELS_UNIQUE_ORDERED_H

#include "kernels/unique/job.h"

/* That of the keys up to the start of a block, and across it; or of all, for the block after the
 * last. */
trend tk_trend_before(const job *j, int block);

/* Writes the values and counts of whole groups of equal keys. Returns the rank after the last. */
int64_t tk_write_ordered_keys(const job *j, const void *keys, range left, int64_t rank);

#endif
