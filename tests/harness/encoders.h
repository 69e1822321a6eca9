/* What the tests of the quantised caches share. */
#ifndef TESTS_HARNESS_ENCODERS_H
#define TESTS_HARNESS_ENCODERS_H

#include "tests/harness/harness.h"

typedef struct encoder {
    tk_dtype dtype;
    tk_round_mode mode;
} encoder;

enum { ENCODERS = 5, MAX_ENCODED = 1 << 16 };
extern const encoder encoders[ENCODERS];

/* Quantises the values with a scale of 1 on the first `targets` targets, and compares the bytes
 * with the reference's. */
void check_encoding(encoder how, const float *values, int64_t count, int targets);

/* Adds scales or zero points of this dtype, unless it is TK_NO_DTYPE, in one of their shapes. */
void add_channel_values(example *e, const char *name, tk_dtype dtype, int64_t channels);

/* The same for values that broadcast to a shape. */
void add_broadcast_values(example *e, const char *name, tk_dtype dtype, int rank,
                          const int64_t *shape);

/* Sometimes sets top_floor, and top_ceiling if it may. */
void add_absmax_bounds(example *e, bool may_have_ceiling);

/* Gives a contiguous tensor the strides of one whose last two dimensions are swapped in memory. */
void transpose_rows(tk_tensor *t);

#endif
