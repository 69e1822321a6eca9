/* A loop that only loads and stores, with the widest vectors that the CPU has. */
#ifndef BENCH_MEASURE_LIMIT_LOOP_H
#define BENCH_MEASURE_LIMIT_LOOP_H

#include "bench/base/text.h"

enum { GRANULE = 256 }; /* bytes */

typedef struct loop_style {
    int parts; /* a power of two: the buffers are walked at this many places at once */
    bool prefetch, stream;
} loop_style;

/* Reads and writes these many granules, evenly interleaved. Both addresses are on cache lines. */
void move_granules(char *to, int64_t writes, const char *from, int64_t reads, loop_style style);

#endif
