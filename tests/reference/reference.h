/* Each operator in plain scalar code, one element at a time. Each takes its argument struct, and
 * assumes that it is valid. */
#ifndef TESTS_REFERENCE_REFERENCE_H
#define TESTS_REFERENCE_REFERENCE_H

#include "config.h"
#include "tests/reference/numbers.h"

#define DECLARE_REFERENCE(name) void reference_##name(const void *arguments);
TK_OPERATORS(DECLARE_REFERENCE)

/* The gate's written sequence of operations. */
float reference_gate(float a);

/* Whether a value is within the gate's bound of the formula in float64. */
bool gate_is_close(float a, float value);

#endif
