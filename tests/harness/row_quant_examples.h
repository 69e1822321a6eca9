/* What the tests of quantize and swiglu_quant share. */
#ifndef TESTS_HARNESS_ROW_QUANT_EXAMPLES_H
#define TESTS_HARNESS_ROW_QUANT_EXAMPLES_H

#include "tests/harness/encoders.h"
#include "tiling/shared/row_quant.h"

/* Starts a random example for a key, and gives the shape of y. Returns its rank, or 0 if no call
 * has the key. */
int start_row_quant(example *e, const char *op, uint64_t key, int64_t *shape);

/* Adds x or up, in the key's dtype. */
tk_tensor *add_operand(example *e, const char *name, uint64_t key, int rank, const int64_t *shape);

/* Adds the rest. */
void finish_row_quant(example *e, uint64_t key, int rank, const int64_t *shape);

#endif
