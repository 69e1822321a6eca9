/* The arithmetic limit: a target's fastest exact multiply-adds, on operands in registers. */
#ifndef BENCH_MEASURE_ARITHMETIC_H
#define BENCH_MEASURE_ARITHMETIC_H

#include "bench/cases/instance.h"
#include "bench/cases/workload.h"

/* Does at least `count` multiply-adds. */
typedef void arithmetic_loop(operand_kind kind, double count);

typedef struct arithmetic {
    arithmetic_loop *loop;
    operand_kind kind;
    double multiply_adds;
    int threads;
} arithmetic;

/* For a call of this plan, on that many threads. */
arithmetic arithmetic_of(const tk_plan *plan, const instance *in, int threads);
void arithmetic_call(void *a);

#endif
