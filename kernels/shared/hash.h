/* The hash function of the drivers' tables. */
#ifndef KERNELS_SHARED_HASH_H
#define KERNELS_SHARED_HASH_H

#include <stdint.h>

#define FIBONACCI_MULTIPLIER UINT64_C(0x9E3779B97F4A7C15) /* 2^64 over the golden ratio */

/* Fibonacci hashing, scaled to any number of slots. */
static inline uint64_t hash_to_slot(uint64_t value, uint64_t slots)
{
    return (uint64_t)((unsigned __int128)(value * FIBONACCI_MULTIPLIER) * slots >> 64);
}

#endif
