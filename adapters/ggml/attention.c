/* Attention, and the writes to its cache. A cell of llama.cpp's cache is a page of one position. */
#include "rewrite.h"

enum { Q, KEYS, VALUES, MASK, SINKS, ROWS, INPUTS };
enum { SCALE, MAX_BIAS, SOFTCAP, PRECISION, MOST_SEEN, PARAMETERS }; /* the last is only a hint */

/* From one stream to the next, or -1 if that is not a whole number of cells. */
static int64_t stream_cells(const node *cache)
{
    if (cache->ne[3] == 1)
        return 0;
    return cache->nb[1] && cache->nb[3] % cache->nb[1] == 0 ? (int64_t)(cache->nb[3] / cache->nb[1])
                                                            : -1;
}

static int64_t cells_in(const node *cache)
{
    return stream_cells(cache) * (cache->ne[3] - 1) + cache->ne[1];
}

static tk_tensor pages_of(const node *cache)
{
    return tk_tensor_of(
        cache->data, dtype_of(cache), 4, LIST(cells_in(cache), cache->ne[2], 1, cache->ne[0]),
        LIST(stride_of(cache, 1), stride_of(cache, 2), stride_of(cache, 1), stride_of(cache, 0)));
}

/* Masks are read before the graph runs. */
static bool is_input(const node *t, enum ggml_type type)
{
    return !t || (t->op == GGML_OP_NONE && !t->view_src && t->type == type && stride_of(t, 0) == 1);
}

static const char *why_not_attention(const node *n)
{
    const node *q = n->src[Q], *keys = n->src[KEYS], *values = n->src[VALUES], *seen = n->src[MASK];
    if (!is_known(n, INPUTS, PARAMETERS) || !is_known_precision(n->op_params[PRECISION]))
        return UNKNOWN;
    if (ggml_get_op_params_f32(n, MAX_BIAS) != 0)
        return "tilekey has no ALiBi";
    if (!is_input(seen, GGML_TYPE_F16) || !is_input(n->src[ROWS], GGML_TYPE_I32))
        return "the graph computes its mask";
    if (seen && seen->ne[2] != 1)
        return "each head has a mask of its own";
    if (!dtype_of(keys) || !dtype_of(values))
        return "tilekey has no cache of that type";
    const bool even = (q->ne[1] == 1 || q->ne[3] == 1 || q->nb[3] == q->nb[1] * (size_t)q->ne[1]) &&
                      (keys->ne[3] == 1 || keys->ne[3] == q->ne[3]) &&
                      values->ne[3] == keys->ne[3] && stream_cells(keys) >= 0 &&
                      stream_cells(keys) == stream_cells(values) && cells_in(keys) < INT32_MAX;
    return even && n->type == GGML_TYPE_F32 && ggml_is_contiguous(n)
               ? NULL
               : "its streams are not evenly spaced";
}

const char *take_attention(rewrite *r, node *n)
{
    const char *why_not = why_not_attention(n);
    if (why_not)
        return why_not;
    const node *query = n->src[Q], *rows = n->src[ROWS];
    const mask_source source = {
        n->src[MASK], rows,         rows ? rows->ne[0] : n->src[KEYS]->ne[1],
        query->ne[1], query->ne[3], stream_cells(n->src[KEYS])};
    mask *m = r->masks;
    while (m < r->masks + r->mask_count && memcmp(&m->source, &source, sizeof source) != 0)
        m++;
    if (m == r->masks + MAX_MASKS)
        return "the graph has too many masks";
    if (m == r->masks + r->mask_count) {
        r->masks[r->mask_count++].source = source;
        if (!read_mask(m))
            return fail_for_memory(r);
    }
    const mask_form *f = &m->form;
    if (f->unusable)
        return f->unusable;

    const float softcap = ggml_get_op_params_f32(n, SOFTCAP);
    const tk_tensor q = tk_tensor_of(
                        query->data, dtype_of(query), 3,
                        LIST(source.queries * source.streams, query->ne[2], query->ne[0]),
                        LIST(stride_of(query, source.queries == 1 ? 3 : 1), stride_of(query, 2),
                             stride_of(query, 0))),
                    keys = pages_of(n->src[KEYS]), values = pages_of(n->src[VALUES]),
                    lengths = tk_vector(f->lengths, TK_INT32, f->sequences),
                    query_lengths = tk_vector(f->query_lengths, TK_INT32, f->sequences),
                    cells = tk_matrix(f->cells, TK_INT32, f->sequences, list_room(&source)),
                    sinks = view_of(n->src[SINKS] ? n->src[SINKS] : n, 1),
                    out = rows_like(q, n->data, TK_F32, n->ne[0]);
    r->open_work += (double)ggml_nelements(n) * (double)source.columns;
    return CALL(r, attention, .q = &q, .keys = &keys, .values = &values, .lengths = &lengths,
                .page_table = &cells, .query_lengths = &query_lengths,
                .sinks = n->src[SINKS] ? &sinks : NULL, .out = &out,
                .scale = tk_real(ggml_get_op_params_f32(n, SCALE)),
                .window = f->window ? tk_integer(f->window) : (tk_scalar){0},
                .softcap = softcap != 0 ? tk_real(softcap) : (tk_scalar){0},
                .non_causal = f->non_causal);
}

const char *take_cache_write(rewrite *r, node *n)
{
    enum { SHORTEST_ROW = 32 }; /* transposed values are written one element at a time */
    const node *from = n->src[0];
    if (!is_known(n, 3, 0))
        return UNKNOWN;
    if (n->ne[2] * n->ne[3] != 1 || n->ne[0] < SHORTEST_ROW || from->type != GGML_TYPE_F32 ||
        n->type == GGML_TYPE_F32 || !dtype_of(n))
        return "it does not write a cache that tilekey has";
    const int64_t cell = stride_of(n, 1), token = stride_of(from, 1);
    const tk_tensor cache = tk_tensor_of(n->data, dtype_of(n), 4, LIST(n->ne[1], 1, 1, n->ne[0]),
                                         LIST(cell, cell, cell, stride_of(n, 0))),
                    updates = tk_tensor_of(from->data, TK_F32, 3, LIST(from->ne[1], 1, from->ne[0]),
                                           LIST(token, token, stride_of(from, 0))),
                    slots = view_of(n->src[1], 1);
    return CALL(r, quant_update_scatter, &cache, &slots, &updates, .paged = 1);
}
