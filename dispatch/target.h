/* The dispatch table: for each target, each operator's kernels by key. */
#ifndef DISPATCH_TARGET_H
#define DISPATCH_TARGET_H

#include "config.h"
#include "kernels/kernel.h"

#define OPERATOR_INDEX(name) OPERATOR_##name,
enum { TK_OPERATORS(OPERATOR_INDEX) OPERATOR_COUNT };
#undef OPERATOR_INDEX

typedef struct target {
    const char *name;
    unsigned features; /* that the CPU needs */
    int vector_bytes;
    const struct target *base;  /* itself, if it is not built over another */
    const char *const *lineage; /* its name and those of all its bases, up to a NULL */
    const kernel_table *tables[OPERATOR_COUNT]; /* NULL where the base's serves */
} target;

/* The targets in this build, best first, up to a NULL. */
extern const target *const tk_targets[];

/* In the order of a target's tables. */
extern const operator_def *const tk_operators[OPERATOR_COUNT];

const kernel_table *tk_kernel_table(const target *t, const operator_def *op);

/* NULL if the table has no kernel for the key. */
const kernel *tk_find_kernel(const kernel_table *table, uint64_t key);

/* tk_plan_operator, with other costs, and for a target that the CPU need not run and that need not
 * be among tk_targets. Either may be NULL, for the usual one. */
tk_status tk_plan_on_target(tk_plan *out, const target *t, const costs *c, const tk_operator *op,
                            const void *args, const tk_options *options, tk_error *error);

#endif
