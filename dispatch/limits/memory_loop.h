/* A loop that only loads and stores, with the widest vectors that the CPU has. */
#ifndef DISPATCH_LIMITS_MEMORY_LOOP_H
#define DISPATCH_LIMITS_MEMORY_LOOP_H

#include <stdbool.h>
#include <stdint.h>

enum { GRANULE = 256 }; /* bytes */

typedef struct loop_style {
    int parts; /* a power of two: the buffers are walked at this many places at once */
    bool prefetch, stream;
} loop_style;

/* Reads and writes these many granules, evenly interleaved. Both addresses are on cache lines. */
void tk_move_granules(char *to, int64_t writes, const char *from, int64_t reads, loop_style style);

#endif
