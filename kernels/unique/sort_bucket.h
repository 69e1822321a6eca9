/* Sorting one bucket of keys, which fits in the cache. */
#ifndef KERNELS_UNIQUE_SORT_BUCKET_H
#define KERNELS_UNIQUE_SORT_BUCKET_H

#include "kernels/unique/job.h"

/* Sorts the keys in place, except for first_seen. Unless `ranks` is NULL, it gets each key's rank
 * among the distinct ones, counted from `first_rank`, in the order in which the keys came. Returns
 * the rank after the last. `scratch` has BUCKET_SCRATCH_BYTES for each key, and eight lines more.
 */
int64_t tk_sort_bucket(const job *j, void *keys, int64_t count, uint32_t *ranks, int64_t first_rank,
                       char *scratch);

#endif
