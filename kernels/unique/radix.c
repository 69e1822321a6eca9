#include "kernels/unique/radix.h"

#include "kernels/vector/prefetch.h"

enum { DIGITS = 1 << RADIX_BITS };

static void distribute(uint64_t *restrict to, const uint64_t *restrict from, int64_t count,
                       int shift, uint32_t *restrict positions)
{
    for (uint32_t digit = 0, start = 0; digit < DIGITS; digit++) {
        const uint32_t words = positions[digit];
        positions[digit] = start;
        start += words;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        uint64_t *place = to + positions[from[i] >> shift & (DIGITS - 1)]++;
        *place = from[i];
        prefetch_line(FOR_STORES, place, CACHE_LINE); /* too many streams for the hardware */
    }
}

void tk_radix_sort(uint64_t *to, uint64_t *from, int64_t count, int low_bit)
{
    uint32_t counts[RADIX_PASSES][DIGITS] = {{0}};
    for (int64_t i = 0; i < count; i++) {
        const uint64_t key = from[i] >> low_bit;
#pragma GCC unroll 3
        for (int pass = 0; pass < RADIX_PASSES; pass++)
            counts[pass][key >> pass * RADIX_BITS & (DIGITS - 1)]++;
    }
    for (int pass = 0; pass < RADIX_PASSES; pass++)
        distribute(pass % 2 ? from : to, pass % 2 ? to : from, count, low_bit + pass * RADIX_BITS,
                   counts[pass]);
}
