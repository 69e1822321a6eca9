#include "tiling/shared/norm.h"

tk_status tk_infer_norm(const view *tensors, tk_scalar eps, const row_quant_call *call,
                        demand *outputs, tk_error *error)
{
    const view *x = &tensors[QUANT_X], *residual = &tensors[NORM_RESIDUAL];
    if (present(residual) && !has_shape(residual, x->rank, x->shape))
        return FAIL(error, TK_ERROR_SHAPE, "residual has shape %s, but it must be that of x, %s",
                    SHAPE_OF(residual), SHAPE_OF(x));
    TRY(tk_check_number(eps, "eps", 0, 1e30, error));
    return tk_infer_row_quant(tensors, call, outputs, error);
}

void tk_describe_norm(plan *p, const view *tensors, double eps, int passes,
                      const row_quant_call *call)
{
    const view *x = &tensors[QUANT_X], *residual = &tensors[NORM_RESIDUAL];
    const costs *c = p->budget.costs;
    norm_tiling *t = (norm_tiling *)p->tiling;
    t->x = row_of(x);
    t->residual = row_of(residual);
    t->eps = (float)eps;
    t->quant.operands[0] = (operand_layout){QUANT_X, 0, 4, 4};
    t->quant.operands[1] = (operand_layout){NORM_RESIDUAL};
    t->quant.alpha = t->quant.limit = 0;
    t->quant.may_join = false;
    t->quant.vector_ns = c->row_quant.normalised_vector + (passes - 1) * c->row_quant.vector;
    t->quant.row_ns = c->row_quant.row + passes * c->row_quant.normalised_row;
    p->footprint.bytes_read += residual->bytes;
    p->footprint.in_place = (uint32_t)laid_out_alike(x, &tensors[QUANT_Y]) << QUANT_X;
    tk_describe_row_quant(p, tensors, call);
    p->key |= KEY_FIELD(NORM_RESIDUAL_SHIFT, residual->dtype);
}

static estimate estimate_rows(const plan *p)
{
    return tk_row_quant_splits[QUANT_ROWS].estimate(p);
}

static void fill_rows(plan *p)
{
    norm_tiling *t = (norm_tiling *)p->tiling;
    tk_row_quant_splits[QUANT_ROWS].fill(p);
    t->v_row_bytes = 4 * round_up(t->quant.columns, max64(NORM_SUMS, t->quant.block_size));
    t->v_offset = reserve(p, p->rows > 0 ? p->workers : 0, t->v_row_bytes);
}

const split tk_norm_splits[] = {
    {{"rows", "a block takes whole rows"}, "rows", estimate_rows, fill_rows, .runs_in = PIECES}};

const tk_choice tk_residual_dtypes[] = {
    {"none", TK_NO_DTYPE}, {"f32", TK_F32}, {"f16", TK_F16}, {"bf16", TK_BF16}, {0}};
