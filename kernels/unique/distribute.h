/* The sort that distributes the keys into buckets first. */
#ifndef KERNELS_UNIQUE_DISTRIBUTE_H
#define KERNELS_UNIQUE_DISTRIBUTE_H

#include "kernels/unique/job.h"

/* Returns false, from the second of its phases on, if the keys do not spread over the buckets. */
bool tk_unique_by_buckets(const job *j, int phase);

#endif
