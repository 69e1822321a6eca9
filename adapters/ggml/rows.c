/* Norms, gates and activations, which hand their codes to the products that follow. */
#include "rewrite.h"

/* The layout whose codes all the readers of a node take, or NULL. */
static const tk_layout_info *wanted_by_readers(const struct ggml_cgraph *g, int index, int *last)
{
    const node *n = g->nodes[index];
    const tk_layout_info *wanted = NULL;
    int left = ggml_node_get_use_count(g, index);
    for (*last = index; left > 0 && ++*last < g->n_nodes;) {
        const node *reader = g->nodes[*last];
        for (int i = 0; i < GGML_MAX_SRC; i++) {
            if (reader->src[i] != n)
                continue;
            if (i != 1 || !is_product_of_ours(reader))
                return NULL;
            const tk_layout_info *layout = layout_for(reader->src[0]);
            if (wanted && (layout->x_dtype != wanted->x_dtype ||
                           layout->x_block_size != wanted->x_block_size))
                return NULL;
            wanted = layout;
            left--;
        }
    }
    return left == 0 && wanted && wanted->x_dtype != TK_F32 ? wanted : NULL;
}

/* Room for the codes of node `index`, or NULL. A graph with no uid is a piece that an evaluation
 * callback has cut out, and the callback may read any node. */
static codes *room_for_codes(rewrite *r, int index, tk_tensor rows)
{
    const node *n = r->graph->nodes[index];
    codes *c = r->codes;
    while (c < r->codes + MAX_CODES && c->of && c->last_reader > index)
        c++;
    if (c == r->codes + MAX_CODES || !r->graph->uid || n->view_src ||
        n->flags & GGML_TENSOR_FLAG_OUTPUT)
        return NULL;
    c->of = NULL;
    const tk_layout_info *layout = wanted_by_readers(r->graph, index, &c->last_reader);
    if (!layout)
        return NULL;
    const tk_dtype_info *type = tk_dtype_about((tk_dtype)layout->x_dtype);
    const int64_t count = ggml_nelements(n), block = layout->x_block_size;
    const size_t bytes = GGML_PAD((size_t)(count / type->elements * type->bytes), 64);
    char *data = reserve(r, &c->memory, bytes + (block ? (size_t)(count / block) * 4 : 0));
    if (!data)
        return NULL;
    c->block_size = (int32_t)block;
    c->values = rows_like(rows, data, (tk_dtype)layout->x_dtype, n->ne[0]);
    c->scales = rows_like(rows, data + bytes, TK_F32, block ? n->ne[0] / block : 0);
    return c;
}

/* Where a call writes node `index`: as codes, or as the node's own floats. */
typedef struct output {
    tk_tensor y;
    const tk_tensor *scale;
    int32_t block_size, index;
    codes *codes;
} output;

#define OUTPUT(o) .y = &(o).y, .scale = (o).scale, .block_size = (o).block_size

static output output_for(rewrite *r, int index, tk_tensor rows)
{
    const node *n = r->graph->nodes[index];
    codes *c = room_for_codes(r, index, rows);
    if (!c)
        return (output){rows_like(rows, n->data, TK_F32, n->ne[0]), .index = index};
    return (output){c->values, c->block_size ? &c->scales : NULL, c->block_size, index, c};
}

static const char *conclude(rewrite *r, const output *o, const char *why_not)
{
    if (why_not)
        return why_not;
    if (o->codes)
        o->codes->of = r->graph->nodes[o->index];
    r->at = o->index;
    return NULL;
}

static bool has_plain_floats(const node *n)
{
    return n->type == GGML_TYPE_F32 && n->src[0]->type == GGML_TYPE_F32 && ggml_is_contiguous(n);
}

#define NOT_PLAIN "its rows are not f32, or its output has gaps"

/* Takes in the next node, if it multiplies by a vector or adds one. */
static bool absorb_vector(const rewrite *r, int *index, enum ggml_op op, tk_tensor *vector)
{
    const int next = next_reader(r, *index, op, true);
    const node *n = r->graph->nodes[*index], *reader = r->graph->nodes[next];
    if (!next || !is_known(reader, 2, 0) || !has_plain_floats(reader) ||
        !is_f32_vector(other_input(reader, n), n->ne[0]) || other_input(reader, n) == n)
        return false;
    *vector = view_of(other_input(reader, n), 1);
    *index = next;
    return true;
}

/* Of `input`, or of its sum with the residual, which is left there. */
static const char *normalise(rewrite *r, int index, const node *input, const node *residual)
{
    /* ggml looks for an abort only between nodes, so no program is much longer than a second. */
    const double longest_program = 2e10;
    const node *n = r->graph->nodes[index];
    if (!is_known(n, 1, 1) || !has_plain_floats(n))
        return has_plain_floats(n) ? UNKNOWN : NOT_PLAIN;
    if (r->open_work > longest_program)
        add_node(r, NULL);

    tk_tensor weight, bias;
    const bool is_rms = n->op == GGML_OP_RMS_NORM,
               weighted = absorb_vector(r, &index, GGML_OP_MUL, &weight),
               biased = !is_rms && weighted && absorb_vector(r, &index, GGML_OP_ADD, &bias);
    if (is_rms && !weighted)
        return "no vector of weights follows it";
    const tk_tensor x = rows_of(input),
                    sum = rows_like(x, residual ? residual->data : NULL, TK_F32, n->ne[0]);
    const tk_scalar eps = tk_real(ggml_get_op_params_f32(n, 0));
    const output o = output_for(r, index, x);
    return conclude(r, &o,
                    is_rms
                        ? CALL(r, rms_norm_quant, .x = &x, OUTPUT(o), .weight = &weight,
                               .residual = residual ? &sum : NULL, .eps = eps)
                        : CALL(r, layer_norm_quant, .x = &x, OUTPUT(o),
                               .weight = weighted ? &weight : NULL, .bias = biased ? &bias : NULL,
                               .residual = residual ? &sum : NULL, .eps = eps));
}

const char *take_norm(rewrite *r, node *n)
{
    return normalise(r, r->at, n->src[0], NULL);
}

/* ggml's allocator nearly always puts a sum in the place of one of its terms. */
const char *take_sum(rewrite *r, node *n)
{
    const int norm =
        next_reader(r, r->at, GGML_OP_RMS_NORM, false) + next_reader(r, r->at, GGML_OP_NORM, false);
    const node *term = n->src[n->src[0]->data == n->data], *residual = other_input(n, term);
    const bool fits = norm && is_known(n, 2, 0) && has_plain_floats(n) &&
                      n->src[1]->type == GGML_TYPE_F32 && ggml_are_same_shape(term, residual) &&
                      residual->data == n->data && ggml_is_contiguous(residual);
    return fits && !normalise(r, norm, term, residual) ? NULL
                                                       : "it is not a residual that a norm adds";
}

const char *take_gate(rewrite *r, node *n)
{
    const enum ggml_glu_op kind = ggml_get_glu_op(n);
    const bool clamped = kind == GGML_GLU_OP_SWIGLU_OAI;
    if (!is_known(n, 2, clamped ? 4 : 2) || !has_plain_floats(n))
        return has_plain_floats(n) ? UNKNOWN : NOT_PLAIN;
    if (!clamped && kind != GGML_GLU_OP_SWIGLU && kind != GGML_GLU_OP_GEGLU &&
        kind != GGML_GLU_OP_GEGLU_ERF)
        return "tilekey has no such gate";
    const node *up = n->src[1];
    const bool plain = ggml_is_contiguous(n->src[0]) && (!up || ggml_is_contiguous(up));
    const tk_tensor x = plain ? rows_of(n->src[0]) : view_of(n->src[0], GGML_MAX_DIMS),
                    b = !up     ? x
                        : plain ? rows_of(up)
                                : view_of(up, GGML_MAX_DIMS);
    const output o = output_for(r, r->at, x);
    return conclude(
        r, &o,
        CALL(r, swiglu_quant, .x = &x, .up = up ? &b : NULL, OUTPUT(o),
             .activate_right = !up && n->op_params[1],
             .gate = clamped                      ? TK_CLAMPED
                     : kind == GGML_GLU_OP_SWIGLU ? TK_SILU
                     : kind == GGML_GLU_OP_GEGLU  ? TK_GELU_TANH
                                                  : TK_GELU,
             .alpha = clamped ? tk_real(ggml_get_op_params_f32(n, 2)) : (tk_scalar){0},
             .limit = clamped ? tk_real(ggml_get_op_params_f32(n, 3)) : (tk_scalar){0}));
}

const char *take_activation(rewrite *r, node *n)
{
    const enum ggml_unary_op kind = ggml_get_unary_op(n);
    if (kind != GGML_UNARY_OP_GELU && kind != GGML_UNARY_OP_GELU_ERF &&
        kind != GGML_UNARY_OP_SILU && kind != GGML_UNARY_OP_RELU)
        return "tilekey has no such operator";
    if (!is_known(n, 1, 1) || !has_plain_floats(n))
        return has_plain_floats(n) ? UNKNOWN : NOT_PLAIN;
    const tk_tensor x = rows_of(n->src[0]);
    const output o = output_for(r, r->at, x);
    if (o.y.data == x.data)
        return "it works in place, and no product takes its codes";
    return conclude(r, &o,
                    CALL(r, activate_quant, .x = &x, OUTPUT(o),
                         .activation = kind == GGML_UNARY_OP_GELU       ? TK_GELU_TANH
                                       : kind == GGML_UNARY_OP_GELU_ERF ? TK_GELU
                                       : kind == GGML_UNARY_OP_SILU     ? TK_SILU
                                                                        : TK_RELU));
}
