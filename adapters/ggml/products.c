/* The nodes that read packed weights: products, experts and embeddings. */
#include "rewrite.h"

static bool has_known_parameters(const node *n, int inputs)
{
    return is_known(n, inputs, 4) && is_known_precision(n->op_params[0]) &&
           n->op_params[1] == GGML_HINT_NONE && n->op_params[2] == 0 &&
           is_known_precision(n->op_params[3]);
}

bool suits_packed_weights(const node *n)
{
    const node *w = n->src[0], *x = n->src[1];
    if (!w || !x || !layout_for(w) || n->type != GGML_TYPE_F32 || !ggml_is_contiguous(n))
        return false;
    if (n->op == GGML_OP_GET_ROWS)
        return is_known(n, 2, 0) && w->ne[2] == 1;
    if (n->op == GGML_OP_MUL_MAT_ID)
        return has_known_parameters(n, 3) && is_float(x->type) && ggml_nrows(n) < INT32_MAX;
    return n->op == GGML_OP_MUL_MAT && has_known_parameters(n, 2) && is_float(x->type) &&
           w->ne[2] == 1;
}

bool is_product_of_ours(const node *n)
{
    return n->op == GGML_OP_MUL_MAT && is_packed(n->src[0]) && suits_packed_weights(n) &&
           n->flags & GGML_TENSOR_FLAG_COMPUTE;
}

static const char *why_not_packed(rewrite *r, const node *w)
{
    if (w->op != GGML_OP_NONE)
        return "its first input is not a weight";
    snprintf(r->error.message, sizeof r->error.message, "its %s weights are not packed, as %s",
             ggml_type_name(w->type),
             !tk_layout_of_ggml((int32_t)w->type) ? "tilekey has no such format"
             : is_faster_in_ggml(w->type)         ? "ggml is faster with them on this CPU"
                                                  : "the host or their shape rules it out");
    return r->error.message;
}

static const char *multiply(rewrite *r, const node *n, const node *bias, const node *out)
{
    const node *w = n->src[0];
    const codes *c = r->codes;
    while (c < r->codes + MAX_CODES && c->of != n->src[1])
        c++;
    const bool has_codes = c < r->codes + MAX_CODES;
    const tk_tensor x = has_codes ? c->values : rows_of(n->src[1]), packed = packed_view(w, false),
                    y = rows_like(x, out->data, TK_F32, out->ne[0]),
                    biases = view_of(bias ? bias : out, 1);
    const char *why_not = CALL(r, matmul, .x = &x, .w = &packed, .packing = packing_of(w), .y = &y,
                               .scale = has_codes && c->block_size ? &c->scales : NULL,
                               .bias = bias ? &biases : NULL);
    if (why_not && has_codes && !bias && r->status == GGML_STATUS_SUCCESS) {
        SAY("%s\n", why_not); /* ggml cannot step in, as there are no floats */
        r->status = GGML_STATUS_FAILED;
    }
    r->open_work += (double)ggml_nelements(n) * (double)w->ne[0];
    return why_not;
}

const char *take_product(rewrite *r, node *n)
{
    if (!is_packed(n->src[0]))
        return why_not_packed(r, n->src[0]);
    const int next = next_reader(r, r->at, GGML_OP_ADD, true);
    const node *sum = r->graph->nodes[next];
    if (next && is_known(sum, 2, 0) && sum->type == GGML_TYPE_F32 && ggml_is_contiguous(sum) &&
        other_input(sum, n)->op == GGML_OP_NONE && is_f32_vector(other_input(sum, n), n->ne[0]) &&
        !multiply(r, n, other_input(sum, n), sum)) {
        r->at = next;
        return NULL;
    }
    return multiply(r, n, NULL, n);
}

const char *take_rows(rewrite *r, node *n)
{
    const node *w = n->src[0];
    if (!is_packed(w))
        return why_not_packed(r, w);
    const tk_tensor packed = packed_view(w, false), rows = view_of(n->src[1], 3),
                    out = view_of(n, 4);
    return CALL(r, unpack_weights, &packed, &rows, &out, packing_of(w));
}

/* ---- Experts. Their rows are sorted by expert for the product, and put back after it. ---- */

typedef struct sorted {
    float *y;
    int32_t *rows, *places, *totals; /* a place of -1 is a choice of no expert */
} sorted;

static sorted sorted_in(void *data, const node *n)
{
    int32_t *rows = (int32_t *)data + ggml_nelements(n);
    return (sorted){data, rows, rows + ggml_nrows(n), rows + 2 * ggml_nrows(n)};
}

/* A choice past the last expert leaves a total that the product refuses. */
static void sort_choices(node *custom, int thread, int threads, void *product)
{
    (void)threads;
    if (thread > 0)
        return;
    const node *n = product, *choices = n->src[2];
    const sorted s = sorted_in(custom->extra, n);
    const int64_t chosen = choices->ne[0], count = ggml_nrows(n), experts = n->src[0]->ne[2],
                  inputs = n->src[1]->ne[1];
    bool valid = true;
    memset(s.rows, 0, (size_t)(2 * count + experts) * sizeof *s.rows);
    for (int64_t i = 0; i < count; i++) {
        const int32_t expert =
            ((const int32_t *)choices
                 ->data)[i / chosen * stride_of(choices, 1) + i % chosen * stride_of(choices, 0)];
        valid &= expert >= -1 && expert < experts;
        s.places[i] = valid ? expert : -1;
        if (s.places[i] >= 0)
            s.totals[expert]++;
    }
    for (int32_t expert = 0, before = 0; expert < experts; expert++) {
        before += s.totals[expert];
        s.totals[expert] = before - s.totals[expert];
    }
    for (int64_t i = 0; i < count; i++) {
        if (s.places[i] >= 0) {
            s.places[i] = s.totals[s.places[i]]++;
            s.rows[s.places[i]] = (int32_t)(i / chosen * inputs + i % chosen % inputs);
        }
    }
    if (!valid)
        s.totals[0] = -1;
}

static void put_back(node *custom, int thread, int threads, void *product)
{
    const node *n = product;
    const sorted s = sorted_in(custom->extra, n);
    const int64_t count = ggml_nrows(n);
    for (int64_t i = count * thread / threads; i < count * (thread + 1) / threads; i++) {
        float *row = (float *)n->data + i * n->ne[0];
        if (s.places[i] < 0)
            memset(row, 0, n->nb[1]);
        else
            memcpy(row, s.y + s.places[i] * n->ne[0], n->nb[1]);
    }
}

static void add_expert_node(rewrite *r, ggml_custom_op_t function, node *n)
{
    add_custom(r, function, n);
    if (r->status == GGML_STATUS_SUCCESS)
        r->made->node.extra = r->experts.data;
}

const char *take_experts(rewrite *r, node *n)
{
    const node *w = n->src[0];
    if (!is_packed(w))
        return why_not_packed(r, w);
    const int64_t count = ggml_nrows(n);
    if (!reserve(r, &r->experts, 4 * (size_t)(ggml_nelements(n) + 2 * count + w->ne[2])))
        return NULL;
    const sorted s = sorted_in(r->experts.data, n);
    const tk_tensor x = rows_of(n->src[1]), packed = packed_view(w, true),
                    y = tk_matrix(s.y, TK_F32, count, n->ne[0]),
                    rows = tk_vector(s.rows, TK_INT32, count),
                    totals = tk_vector(s.totals, TK_INT32, w->ne[2]);
    add_expert_node(r, sort_choices, n);
    const char *why_not = CALL(r, matmul, .x = &x, .w = &packed, .packing = packing_of(w),
                               .rows = &rows, .group_index = &totals, .y = &y);
    if (!why_not)
        add_expert_node(r, put_back, n);
    return why_not;
}
