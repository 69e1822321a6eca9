/* The lists of targets and operators, and the way from a key to its kernel. */
#include "dispatch/target.h"

#define DECLARE_TARGET(name) extern const target tk_target_##name;
TK_TARGETS(DECLARE_TARGET)

#define TARGET_ADDRESS(name) &tk_target_##name,
const target *const tk_targets[] = {TK_TARGETS(TARGET_ADDRESS) NULL};

#define DECLARE_OPERATOR(name) extern const operator_def tk_##name##_def;
TK_OPERATORS(DECLARE_OPERATOR)

#define OPERATOR_ADDRESS(name) &tk_##name##_def,
const operator_def *const tk_operators[OPERATOR_COUNT] = {TK_OPERATORS(OPERATOR_ADDRESS)};

const kernel_table *tk_kernel_table(const target *t, const operator_def *op)
{
    int i = 0;
    while (tk_operators[i] != op)
        i++;
    while (!t->tables[i])
        t = t->base;
    return t->tables[i];
}

const kernel *tk_find_kernel(const kernel_table *table, uint64_t key)
{
    const uint64_t wanted = key & table->mask;
#pragma GCC unroll 4
    for (const kernel *k = table->kernels, *end = k + table->count; k != end; k++)
        if (k->key == wanted)
            return k;
    return NULL;
}
