/* One target's record. This file is compiled once for each, and holds no code. */
#include "dispatch/target.h"

#include "dispatch/machine/cpu.h"

#define DECLARE(name) extern const kernel_table FOR_TARGET(name);
TK_OPERATORS(DECLARE)

#define ADDRESS(name) &FOR_TARGET(name),
const target FOR_TARGET(target) = {
    TARGET_NAME, TARGET_FEATURES, VECTOR_BYTES, {TK_OPERATORS(ADDRESS)}};
