/* Shuffles that repeat each element of a vector n times, which makes n vectors. */
#ifndef KERNELS_SHARED_SHORT_ROWS_REPEATER_H
#define KERNELS_SHARED_SHORT_ROWS_REPEATER_H

#include "tiling/base/partition.h"
#include "tiling/shared/short_rows.h"

/* Vector k of the result is vu8_gather of vector k of each table. */
typedef struct repeater {
    int64_t times;
    _Alignas(CACHE_LINE) uint32_t words[REPEATED_BYTES / 4];
    _Alignas(CACHE_LINE) uint8_t bytes[REPEATED_BYTES];
} repeater;

void tk_make_repeater(repeater *r, int64_t times, int64_t element_bytes, int64_t vector_bytes);

/* Repeats the first `length` bytes of a buffer until there are `total`. */
void tk_repeat_bytes(void *buffer, int64_t length, int64_t total);

#endif
