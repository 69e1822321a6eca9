/* The quantiser on rows that it reads from x alone, element by element. */
#ifndef TILING_SHARED_PLAIN_ROWS_H
#define TILING_SHARED_PLAIN_ROWS_H

#include "tiling/shared/row_quant.h"

/* For the arguments of any such operator, even before x's rank has been checked. */
#define PLAIN_ROWS_CALL(args, tensors) \
    ROW_QUANT_CALL(args, (tensors)[QUANT_X].rank > 0 ? last_length(&(tensors)[QUANT_X]) : 0)

static inline tk_status check_has_rows(const view *x, tk_error *error)
{
    if (x->rank > 0)
        return TK_OK;
    return FAIL(error, TK_ERROR_SHAPE, "x has shape [], but its rank must be from 1 to %d",
                TK_MAX_RANK);
}

static inline tk_status infer_plain_rows(const view *tensors, const row_quant_call *call,
                                         demand *outputs, tk_error *error)
{
    TRY(check_has_rows(&tensors[QUANT_X], error));
    return tk_infer_row_quant(tensors, call, outputs, error);
}

/* `vector_ns` is the cost of a vector, from x to y. */
static inline void describe_plain_rows(plan *p, const view *tensors, const row_quant_call *call,
                                       double vector_ns)
{
    const view *x = &tensors[QUANT_X];
    row_quant_tiling *t = (row_quant_tiling *)p->tiling;
    t->operands[0] = (operand_layout){QUANT_X, 0, last_stride(x), dtype_bytes(x->dtype)};
    t->operands[1] = (operand_layout){QUANT_X};
    t->alpha = t->limit = 0;
    t->may_join = true;
    t->vector_ns = vector_ns;
    t->row_ns = p->budget.costs->row_quant.row;
    tk_describe_row_quant(p, tensors, call);
}

#endif
