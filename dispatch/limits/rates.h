/* Measuring how fast some threads can read and multiply. Each takes a fraction of a second. */
#ifndef DISPATCH_LIMITS_RATES_H
#define DISPATCH_LIMITS_RATES_H

#include "dispatch/limits/arithmetic.h"

typedef enum memory_level { IN_L2, IN_L3, IN_MEMORY } memory_level;

/* Bytes a nanosecond, or 0 if there is no memory to try it on. */
double tk_reading_rate(memory_level level, int threads);

/* Multiply-adds a nanosecond. */
double tk_multiplying_rate(multiplier m, int threads);

#endif
