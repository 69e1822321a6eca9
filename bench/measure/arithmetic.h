/* The arithmetic limit, as something to time. */
#ifndef BENCH_MEASURE_ARITHMETIC_H
#define BENCH_MEASURE_ARITHMETIC_H

#include "dispatch/limits/arithmetic.h"

typedef struct arithmetic {
    multiplier multiplier;
    double multiply_adds;
    int threads;
} arithmetic;

/* For a call of this plan, on that many threads. */
arithmetic arithmetic_of(const tk_plan *plan, int threads);
void arithmetic_call(void *a);

#endif
