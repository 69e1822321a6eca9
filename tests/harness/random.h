/* Seeded random numbers. TILEKEY_SEED chooses another run than the usual one. */
#ifndef TESTS_HARNESS_RANDOM_H
#define TESTS_HARNESS_RANDOM_H

#include <stdbool.h>

#include "tilekey/core.h"

/* Starts the stream that belongs to this number. */
void random_start(uint64_t stream);

/* The same, whatever TILEKEY_SEED is. */
void random_start_fixed(uint64_t stream);

uint64_t random_bits(void);
int64_t random_between(int64_t least, int64_t most); /* both included */
bool one_in(int64_t n);
double random_normal(void);

#define ONE_OF(...)     \
    ((const int64_t[]){ \
        __VA_ARGS__}[random_bits() % (sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))])

/* A length up to `most`: often small, and often beside a multiple of some target's step. */
int64_t random_length(int64_t most);

/* Normal numbers times `scale`. With `specials`, about one in that many is a NaN, an infinity, a
 * zero, a tie or any bits at all. */
void fill_normal(const tk_tensor *t, double scale, int64_t specials);

#endif
