/* Recurrent layers. llama.cpp gathers the sequences' states from its cache, computes new ones, and
 * copies those to a run of cells. We update the cells in place, where the states nearly always are
 * already. */
#include "rewrite.h"

/* ---- Recognising the nodes ---- */

static bool is_f32(const node *n)
{
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (n->src[i] && (n->src[i]->type != GGML_TYPE_F32 || lies_in_packed(n->src[i])))
            return false;
    return n->type == GGML_TYPE_F32;
}

/* Whether one stride leads through the tokens of all the sequences, which are the next dimension.
 */
static bool has_even_tokens(const node *t, int d)
{
    return t->ne[d] == 1 || t->ne[d + 1] == 1 || t->nb[d + 1] == t->nb[d] * (size_t)t->ne[d];
}

static int64_t token_stride(const node *t, int d)
{
    return stride_of(t, t->ne[d] == 1 ? d + 1 : d);
}

/* The cells that the next node copies this part of node `index` to, or NULL. */
static const node *cells_after(const rewrite *r, int index, const reading *part, int64_t sequences)
{
    const node *n = r->graph->nodes[index], *copy = r->graph->nodes[part->reader],
               *cells = copy->src[1];
    if (part->reader != next_computed(r, index) || copy->op != GGML_OP_CPY ||
        !is_known(copy, 2, 0) || !is_f32(copy) || copy->src[0] != part->tensor ||
        !cells->view_src || cells->view_src->op != GGML_OP_NONE || cells->nb[0] != sizeof(float) ||
        cells->ne[1] != sequences || ggml_nrows(cells) != sequences)
        return NULL;
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (n->src[i] && owner_of(n->src[i]) == cells->view_src)
            return NULL;
    return cells;
}

static const char *why_not_rule(const node *n)
{
    const node *v = n->src[2];
    if (!is_known(n, 6, 1) || !is_f32(n))
        return UNKNOWN;
    if (n->op_params[0] != 1)
        return "it keeps earlier states too";
    if (n->src[3]->ne[0] != 1)
        return "each channel has a decay of its own";
    if (v->ne[0] % 16 != 0 || v->ne[0] > 512 || n->src[0]->ne[0] != v->ne[0] ||
        !ggml_are_same_shape(n->src[0], n->src[1]) || v->ne[1] % n->src[0]->ne[1] != 0)
        return "tilekey has no such heads";
    for (int i = 0; i < 5; i++)
        if (n->src[i]->ne[3] != v->ne[3] || !has_even_tokens(n->src[i], 2))
            return "its sequences do not follow each other";
    return NULL;
}

/* The node holds the outputs, and then the new states. */
static const node *cells_of_rule(const rewrite *r, int index)
{
    const node *n = r->graph->nodes[index];
    const size_t output_bytes = (size_t)ggml_nelements(n->src[2]) * sizeof(float);
    reading readings[MAX_READINGS];
    const int count = find_readings(r, index, readings);
    if (why_not_rule(n) || count == 0 || readings[0].tensor->view_offs != output_bytes ||
        !ggml_is_contiguous(readings[0].tensor) ||
        ggml_nelements(readings[0].tensor) != ggml_nelements(n->src[5]))
        return NULL;
    for (int i = 1; i < count; i++)
        if (readings[i].tensor->view_offs + ggml_nbytes(readings[i].tensor) > output_bytes)
            return NULL;
    return cells_after(r, index, readings, n->src[2]->ne[3]);
}

/* A convolution reads the states joined to the transposed tokens, and the last columns of that are
 * the new states. */
static const node *cells_of_window(const rewrite *r, int index, const node **convolution)
{
    const node *n = r->graph->nodes[index], *x = n->src[1];
    const int64_t kept = n->src[0]->ne[0];
    reading readings[MAX_READINGS];
    if (!is_known(n, 2, 0) || !is_f32(n) || !ggml_is_contiguous(n) || n->ne[3] != 1 || kept < 1 ||
        kept > 7 || (x->ne[0] > 1 && x->ne[2] > 1 && x->nb[2] != x->nb[0] * (size_t)x->ne[0]) ||
        find_readings(r, index, readings) != 2)
        return NULL;
    const node *last = readings[0].tensor, *c = *convolution = r->graph->nodes[readings[1].reader];
    if (c->op != GGML_OP_SSM_CONV || !is_known(c, 2, 0) || !is_f32(c) || c->src[0] != n ||
        !ggml_is_contiguous(c) || c->src[1]->ne[0] != kept + 1 ||
        owner_of(c->src[1])->op != GGML_OP_NONE || !ggml_are_same_shape(last, n->src[0]) ||
        last->view_offs != (size_t)x->ne[0] * sizeof(float) ||
        memcmp(last->nb, n->nb, 3 * sizeof *n->nb) != 0)
        return NULL;
    return cells_after(r, index, readings, n->ne[2]);
}

/* ---- Bringing the states to their cells ---- */

static void copy_to(rewrite *r, const node *to, node *from)
{
    node copy = {to->type, .op = GGML_OP_CPY, .flags = GGML_TENSOR_FLAG_COMPUTE, .src = {from},
                 .data = to->data};
    memcpy(copy.ne, to->ne, sizeof copy.ne);
    memcpy(copy.nb, to->nb, sizeof copy.nb);
    add_node(r, new_node(r, &copy));
}

/* One state's cell may be another's source, so all are read before any is written. */
static void move_states(node *custom, int thread, int threads, void *gather)
{
    (void)threads;
    const node *n = gather, *cache = n->src[0], *cells = custom->extra;
    const int32_t *sources = n->src[1]->data;
    for (int writing = 0; writing < 2 && thread == 0; writing++)
        for (size_t i = 0; i < (size_t)n->ne[1]; i++) {
            GGML_ASSERT(sources[i] >= 0 && sources[i] < cache->ne[1]);
            char *source = (char *)cache->data + (size_t)sources[i] * cache->nb[1],
                 *held = (char *)n->data + i * n->nb[1],
                 *cell = (char *)cells->data + i * cells->nb[1];
            if (source != cell)
                memcpy(writing ? cell : held, writing ? held : source, n->nb[1]);
        }
}

static bool touches(const node *n, const node *owner)
{
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (n->src[i] && owner_of(n->src[i]) == owner)
            return true;
    return false;
}

bool take_states(rewrite *r, node *n)
{
    const node *cache = n->src[0], *convolution;
    reading readings[MAX_READINGS];
    if (r->placed || !is_known(n, 2, 0) || cache->type != GGML_TYPE_F32 || !cache->view_src ||
        cache->nb[0] != sizeof(float) || n->type != GGML_TYPE_F32 || !ggml_is_contiguous(n) ||
        !ggml_is_matrix(n) || !ggml_is_contiguous(n->src[1]) ||
        find_readings(r, r->at, readings) != 1)
        return false;
    const int index = readings[0].reader;
    const node *reader = r->graph->nodes[index], *states = readings[0].tensor,
               *cells = reader->op == GGML_OP_GATED_DELTA_NET && reader->src[5] == states
                            ? cells_of_rule(r, index)
                        : reader->op == GGML_OP_CONCAT && reader->src[0] == states
                            ? cells_of_window(r, index, &convolution)
                            : NULL;
    if (!cells || !ggml_are_same_shape(cells, n) || !ggml_is_contiguous(states) ||
        cells->view_src != cache->view_src)
        return false;
    for (int i = next_computed(r, r->at); i < index; i = next_computed(r, i))
        if (touches(r->graph->nodes[i], cells->view_src))
            return false;
    add_custom(r, move_states, n);
    if (r->status == GGML_STATUS_SUCCESS)
        r->made->node.extra = (void *)cells;
    r->placed = states;
    return true;
}

static void place_states(rewrite *r, const node *cells, node *states)
{
    if (r->placed == states)
        r->placed = NULL;
    else
        copy_to(r, cells, states);
}

/* ---- The takers ---- */

/* [tokens, heads, channels], or without the channels. */
static tk_tensor heads_of(const node *t, int rank)
{
    return tk_tensor_of(t->data, TK_F32, rank, LIST(t->ne[2] * t->ne[3], t->ne[1], t->ne[0]),
                        LIST(token_stride(t, 2), stride_of(t, 1), stride_of(t, 0)));
}

const char *take_delta_rule(rewrite *r, node *n)
{
    const char *why_not = why_not_rule(n);
    if (why_not)
        return why_not;
    const int64_t *ne = n->src[2]->ne, size = ne[0] * ne[0];
    const node *cells = cells_of_rule(r, r->at);
    node own = *n->src[5];
    own.data = (float *)n->data + ggml_nelements(n->src[2]);
    place_states(r, cells ? cells : &own, n->src[5]);
    const tk_tensor q = heads_of(n->src[0], 3), k = heads_of(n->src[1], 3),
                    v = heads_of(n->src[2], 3), g = heads_of(n->src[3], 2),
                    beta = heads_of(n->src[4], 2), out = rows_like(v, n->data, TK_F32, ne[0]),
                    state = tk_tensor_of(
                        cells ? cells->data : own.data, TK_F32, 4, LIST(ne[3], ne[1], ne[0], ne[0]),
                        LIST(cells ? stride_of(cells, 1) : ne[1] * size, size, ne[0], 1));
    if (cells)
        r->at = next_computed(r, r->at);
    return insist(
        r, CALL(r, gated_delta, &q, &k, &v, &g, &beta, &state, .out = &out, .tiled_heads = true));
}

/* The tokens may not outlive this node, and the convolution's node has no memory yet. So it runs
 * now, and its rows wait in this node's memory. */
const char *take_window(rewrite *r, node *n)
{
    const node *convolution, *cells = cells_of_window(r, r->at, &convolution), *tokens = n->src[1];
    if (!cells)
        return "it is not a convolution's state with its new tokens";
    const int64_t kept = n->src[0]->ne[0], channels = n->ne[1], sequences = n->ne[2];
    place_states(r, cells, n->src[0]);
    const tk_tensor x = tk_tensor_of(
                        tokens->data, TK_F32, 2, LIST(tokens->ne[0] * sequences, channels),
                        LIST(stride_of(tokens, tokens->ne[0] == 1 ? 2 : 0), stride_of(tokens, 1))),
                    weight = view_of(convolution->src[1], 2),
                    state = tk_tensor_of(cells->data, TK_F32, 3, LIST(sequences, channels, kept),
                                         LIST(stride_of(cells, 1), kept, 1)),
                    out = rows_like(x, n->data, TK_F32, channels);
    r->at = next_computed(r, r->at);
    return insist(r, CALL(r, causal_conv, &x, &weight, .state = &state, .out = &out));
}

const char *take_convolution(rewrite *r, node *n)
{
    const node *same;
    int window = r->at;
    while (window >= 0 && r->graph->nodes[window] != n->src[0])
        window--;
    if (window < 0 || n->src[0]->op != GGML_OP_CONCAT || !cells_of_window(r, window, &same))
        return "its input is not a state with its new tokens";
    node rows = *n;
    rows.data = n->src[0]->data;
    const int next = next_reader(r, r->at, GGML_OP_UNARY, true);
    const node *activated = r->graph->nodes[next];
    const tk_tensor x = rows_of(&rows), y = rows_of(activated);
    if (next && ggml_get_unary_op(activated) == GGML_UNARY_OP_SILU && is_known(activated, 1, 1) &&
        is_f32(activated) && !CALL(r, activate_quant, .x = &x, .y = &y, .activation = TK_SILU))
        r->at = next;
    else
        copy_to(r, n, new_node(r, &rows));
    return NULL;
}
