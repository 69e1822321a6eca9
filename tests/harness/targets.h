/* Every target that the tests can run here: the native ones that the CPU has, and the emulated
 * unless TILEKEY_NATIVE_ONLY is set. */
#ifndef TESTS_HARNESS_TARGETS_H
#define TESTS_HARNESS_TARGETS_H

#include "dispatch/target.h"

enum { MAX_TEST_TARGETS = 16 };

/* NULL past the last. */
const target *test_target(int index);

/* Whether the target compiles this operator, and does not take it from its base. */
bool has_own_kernels(const target *t, const tk_operator *op);

void print_test_targets(void);

#endif
