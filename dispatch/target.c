/* One target's record. This file is compiled once for each, and holds no code. */
#include "dispatch/target.h"

#include "dispatch/machine/cpu.h"

#define X(name) extern const kernel_table FOR_TARGET(name);
TARGET_OPERATORS
#undef X

extern const target PASTE_TARGET(target, NEAREST_BASE);

#define X(name) [OPERATOR_##name] = &FOR_TARGET(name),
const target FOR_TARGET(target) = {
    .name = TARGET_NAME,
    .features = TARGET_FEATURES,
    .vector_bytes = VECTOR_BYTES,
    .base = &PASTE_TARGET(target, NEAREST_BASE),
    .lineage = (const char *const[]){TARGET_LINEAGE, NULL},
    .tables = {TARGET_OPERATORS},
};
