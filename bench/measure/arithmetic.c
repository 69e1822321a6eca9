#include "bench/measure/arithmetic.h"

#include "tilekey/explain.h"

arithmetic arithmetic_of(const tk_plan *plan, int threads)
{
    return (arithmetic){tk_multiplier_of(plan), tk_plan_multiply_adds(plan), threads};
}

void arithmetic_call(void *context)
{
    const arithmetic *a = context;
#ifdef _OPENMP
#pragma omp parallel for num_threads(a->threads) schedule(static) if (a->threads > 1)
#endif
    for (int share = 0; share < a->threads; share++)
        a->multiplier.loop(a->multiplier.kind, a->multiply_adds / a->threads);
}
