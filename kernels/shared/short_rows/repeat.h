/* Repeating each element of a vector. */
#ifndef KERNELS_SHARED_SHORT_ROWS_REPEAT_H
#define KERNELS_SHARED_SHORT_ROWS_REPEAT_H

#include "kernels/shared/short_rows/repeater.h"
#include "kernels/vector/loop.h"

/* Vector k of those that `source` becomes. */
INLINE vu8 repeated(const repeater *r, vu8 source, int64_t k)
{
    return vu8_gather(source, (vu32)vu8_load(r->words, k), vu8_load(r->bytes, k));
}

INLINE vu8 splat_bits(int64_t size, uint64_t bits)
{
    return size == 8   ? (vu8)((vu64){0} + bits)
           : size == 4 ? (vu8)vu32_splat((uint32_t)bits)
           : size == 2 ? (vu8)vi16_splat((int16_t)bits)
                       : vu8_splat((uint8_t)bits);
}

INLINE vu8 splat_element(int64_t size, const char *element)
{
    uint64_t bits = 0;
    if (size == 16)
        return vu8_load_groups(element);
    memcpy(&bits, element, (size_t)min64(size, 8)); /* every target is little-endian */
    return splat_bits(size, bits);
}

#endif
