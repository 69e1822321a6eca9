/* Merging the blocks' sorted slices in parallel: each block takes a range of keys from all of them.
 */
#ifndef KERNELS_UNIQUE_MERGE_H
#define KERNELS_UNIQUE_MERGE_H

#include "kernels/unique/job.h"

/* A block's words in a buffer, when `first` come before them. Each block's are padded apart. */
HOT uint64_t *slice(const job *j, int which, int block, int64_t first)
{
    return (uint64_t *)buffer(j, which) + first + (int64_t)block * UNIQUE_PADDING;
}

/* Two phases. The first reads the slices in buffer 0, and sets the summary's `merged`. Words that
 * are equal above `index_bits` go to one block. */
void tk_start_merging(const job *j, int index_bits);
void tk_finish_merging(const job *j);

/* The buffer that then holds the merged words. Each halving of the runs moves them to the other. */
HOT int merged_buffer(const job *j)
{
    return bits_in((uint64_t)j->blocks - 1) % 2;
}

#endif
