/* The arithmetic limit: a target's fastest exact multiply-adds, on operands in registers. */
#ifndef DISPATCH_LIMITS_ARITHMETIC_H
#define DISPATCH_LIMITS_ARITHMETIC_H

#include "tilekey/plan.h"

/* What is multiplied: bytes by codes of up to 6 bits, bytes by bytes, int16 by int16, or floats. */
typedef enum operand_kind { SMALL_CODES, FULL_BYTES, HALF_WORDS, FLOATS } operand_kind;

/* Does at least `count` multiply-adds. */
typedef void arithmetic_loop(operand_kind kind, double count);

typedef struct multiplier {
    arithmetic_loop *loop; /* NULL if the plan's target is not among the library's */
    operand_kind kind;
} multiplier;

multiplier tk_multiplier_of(const tk_plan *plan);

#endif
