/* first_seen order, from keys that have been distributed into buckets. The keys stay where they
 * were put, which within a bucket is the input's order. */
#ifndef KERNELS_UNIQUE_FIRST_SEEN_H
#define KERNELS_UNIQUE_FIRST_SEEN_H

#include "kernels/unique/job.h"

/* Turns each rank of a bucket into the place of the first key that has it. `scratch` has room for
 * one of each of the `ranks`. */
void tk_link_to_firsts(const job *j, range bucket, range ranks, uint32_t *scratch);

int64_t tk_count_firsts(const job *j, range places);

/* Writes the values that the block meets first, and for the last block the count. */
void tk_write_firsts(const job *j, int64_t rank);

void tk_invert_by_links(const job *j);

#endif
