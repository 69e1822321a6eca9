/* Where the keys lie once they have been distributed into buckets. */
#ifndef KERNELS_UNIQUE_BUCKETS_H
#define KERNELS_UNIQUE_BUCKETS_H

#include "kernels/unique/job.h"

HOT void *bucket_keys(const job *j)
{
    return buffer(j, 0);
}

HOT uint32_t *bucket_ranks(const job *j)
{
    return buffer(j, 1);
}

#endif
