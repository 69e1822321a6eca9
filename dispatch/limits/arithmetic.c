#include "dispatch/limits/arithmetic.h"

#include <string.h>

#include "dispatch/target.h"
#include "tiling/ops/attention.h"
#include "tiling/ops/matmul.h"

#define DECLARE(name) extern arithmetic_loop tk_arithmetic_##name;
TK_TARGETS(DECLARE)

static operand_kind operands_of(const plan *p)
{
    if (p->op == tk_operators[OPERATOR_attention]) {
        const attention_tiling *t = (const attention_tiling *)p->tiling;
        return t->tensors[TK_ATTENTION_KEYS].dtype == TK_INT8 ? HALF_WORDS : FLOATS;
    }
    if (p->op != tk_operators[OPERATOR_matmul])
        return FLOATS;
    const tk_layout layout = ((const matmul_tiling *)p->tiling)->w.layout;
    return holds_floats(layout) ? FLOATS : largest_level_of(layout) > 63 ? FULL_BYTES : SMALL_CODES;
}

multiplier tk_multiplier_of(const tk_plan *shell)
{
    const plan *p = (const plan *)shell;
    multiplier m = {NULL, operands_of(p)};
#define MATCH(name)                        \
    if (strcmp(p->budget.isa, #name) == 0) \
        m.loop = tk_arithmetic_##name;
    TK_TARGETS(MATCH)
    return m;
}
