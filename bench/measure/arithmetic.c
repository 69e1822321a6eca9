#include "bench/measure/arithmetic.h"

#include <string.h>

#include "config.h"

#define DECLARE(name) extern arithmetic_loop tk_arithmetic_##name;
TK_TARGETS(DECLARE)

arithmetic arithmetic_of(const tk_plan *plan, const instance *in, int threads)
{
    const suite *s = suite_of(in->op);
    arithmetic a = {NULL, s->operands_of ? s->operands_of(in->args) : FLOATS,
                    tk_plan_multiply_adds(plan), threads};
#define MATCH(name)                            \
    if (strcmp(tk_plan_isa(plan), #name) == 0) \
        a.loop = tk_arithmetic_##name;
    TK_TARGETS(MATCH)
    return a;
}

void arithmetic_call(void *context)
{
    const arithmetic *a = context;
#ifdef _OPENMP
#pragma omp parallel for num_threads(a->threads) schedule(static) if (a->threads > 1)
#endif
    for (int share = 0; share < a->threads; share++)
        a->loop(a->kind, a->multiply_adds / a->threads);
}
