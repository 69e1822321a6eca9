/* A radix sort for words whose keys are short. With vectors under 64 bytes it is faster than VQSort
 * on 64-bit words, because it need not look at the indices, which start out in order. */
#ifndef KERNELS_UNIQUE_RADIX_H
#define KERNELS_UNIQUE_RADIX_H

#include <stdint.h>

/* Three passes of eleven bits, whose write positions fit in L1. Fewer words than the least do not
 * repay clearing the counters. */
enum { RADIX_BITS = 11, RADIX_PASSES = 3, RADIX_LEAST_WORDS = 2048 };

/* Sorts up to 2^32 - 1 words by the 33 bits from `low_bit` up, keeping equal ones in order. `from`
 * is overwritten. */
void tk_radix_sort(uint64_t *to, uint64_t *from, int64_t count, int low_bit);

#endif
