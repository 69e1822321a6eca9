#include "tiling/ops/unpack_weights.h"

#include "tiling/shared/scale_rule.h"
#include "tiling/shared/scaled_rows.h"

static tk_status infer(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_unpack_weights_args *args = raw;
    const view *bytes = &tensors[TK_UNPACK_WEIGHTS_W], *rows = &tensors[TK_UNPACK_WEIGHTS_ROWS];
    demand *out = &outputs[TK_UNPACK_WEIGHTS_OUT];
    packed_shape w;
    TRY(tk_shape_of_weights(&w, &args->packing, bytes, error));
    if (rows->rank == TK_MAX_RANK)
        return FAIL(error, TK_ERROR_SHAPE, "rows has shape %s, but its rank must be under %d",
                    SHAPE_OF(rows), TK_MAX_RANK);
    if (present(rows)) {
        require(out, TK_F32, rows->rank, rows->shape);
    } else {
        require(out, TK_F32, bytes->rank, bytes->shape);
        out->shape[bytes->rank - 1] = w.n;
    }
    out->shape[out->rank++] = w.k;
    return TK_OK;
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    const tk_unpack_weights_args *args = raw;
    const view *rows = &tensors[TK_UNPACK_WEIGHTS_ROWS], *out = &tensors[TK_UNPACK_WEIGHTS_OUT];
    unpack_tiling *t = (unpack_tiling *)p->tiling;
    TRY(tk_shape_of_weights(&t->w, &args->packing, &tensors[TK_UNPACK_WEIGHTS_W], error));
    loops_clear(&t->rows);
    for (int d = 0; d < out->rank - 1; d++)
        loops_add(&t->rows, (loop){out->shape[d], {out->stride[d], rows->stride[d]}});
    t->index_dtype = rows->dtype;
    t->out_dtype = out->dtype;
    t->out_stride = last_stride(out);
    t->scale = (float)real_or(args->scale, 1);
    if (present(rows))
        p->footprint.bytes_read =
            rows->bytes + min64(rows->elements, t->w.experts * t->w.panels) * t->w.panel_bytes;
    p->key = KEY_FIELD(UNPACK_LAYOUT_SHIFT, t->w.layout) | KEY_FIELD(UNPACK_OUT_SHIFT, out->dtype) |
             KEY_FIELD(UNPACK_GATHERS_SHIFT, present(rows));
    set_tuning_shape(p, out->rank, out->shape);
    return TK_OK;
}

/* ---- The split ---- */

static estimate estimate_rows(const plan *p)
{
    const unpack_tiling *t = (const unpack_tiling *)p->tiling;
    return (estimate){
        .reason = "neighbouring rows are decoded together",
        .phases = 1,
        .units = t->rows.count,
        .nanoseconds = (double)t->rows.count * (double)t->w.k * 4 / p->budget.vector_bytes *
                       p->budget.costs->packing.unpacked_vector,
    };
}

static const split splits[] = {
    {{"rows", "a block takes whole rows"}, "rows", estimate_rows, .runs_in = PIECES}};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_unpack_weights_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(w, "packed weights: [bytes] or [E, bytes]"), DTYPE(UINT8), TK_INPUT},
    {ARG(rows, "the rows to read; by default all"), INDEX_DTYPES, TK_INPUT, .optional = true},
    {ARG(out, "[..., K]"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    PACKING_ATTRIBUTES(tk_unpack_weights_args),
    {ARG(scale, "multiplies every value (1)"), TK_NUMBER},
};

static const tk_choice selections[] = {{"all", 0}, {"some", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"layout", UNPACK_LAYOUT_SHIFT, 6, LAYOUT_VALUES},
    {"out", UNPACK_OUT_SHIFT, 6, tk_float_choices},
    {"rows", UNPACK_GATHERS_SHIFT, 1, selections},
};

static const tiling_field tiling_fields[] = {
    {"rows", offsetof(unpack_tiling, rows.count)},
    {"panel_bytes", offsetof(unpack_tiling, w.panel_bytes)},
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_unpack_weights_def = {
    .about = {"unpack_weights", "read packed weights as floats, or look up embeddings",
              sizeof(tk_unpack_weights_args)},
    .number = 9,
    OWN_PARTS,
};
