/* One target's record. This file is compiled once for each, and holds no code. */
#include "dispatch/target.h"

#include "dispatch/machine/cpu.h"

#define X(name) extern const kernel_table FOR_TARGET(name);
TARGET_OPERATORS
#undef X

extern const target FOR_BASE_TARGET(target);

#define X(name) [OPERATOR_##name] = &FOR_TARGET(name),
const target FOR_TARGET(target) = {
    TARGET_NAME, TARGET_FEATURES, VECTOR_BYTES, &FOR_BASE_TARGET(target), {TARGET_OPERATORS}};
