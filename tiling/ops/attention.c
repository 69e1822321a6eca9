#include "tiling/ops/attention.h"

#include <math.h>
#include <stdlib.h>

#include "tiling/shared/area_gap.h"

static cache_order order_of(const view *cache, int of)
{
    const int64_t size = dtype_bytes(cache->dtype);
    if (last_length(cache) % 16 != 0)
        return SCATTERED;
    return last_stride(cache) == size                                ? BY_POSITION
           : of == OF_KEYS && cache->stride[ALONG_POSITIONS] == size ? BY_CHANNEL
                                                                     : SCATTERED;
}

static int64_t take_scratch(attention_tiling *t, int64_t bytes)
{
    const int64_t at = t->scratch_bytes;
    t->scratch_bytes += round_up(bytes, CACHE_LINE);
    return at;
}

/* A tile asks for its heads' keys or values of a chunk while it reads as many, and both wait in L2.
 */
static int64_t most_heads_in_tile(const plan *p, const attention_tiling *t)
{
    enum { MOST_HEADS = 16, PARTS_OF_L2 = 8 };
    const int64_t bytes = CHUNK * max64(t->row_bytes[OF_KEYS], t->row_bytes[OF_VALUES]);
    const int64_t most = max64(1, min64(MOST_HEADS, p->budget.l2_bytes / PARTS_OF_L2 / bytes));
    return ceil_div(t->kv_heads, ceil_div(t->kv_heads, most));
}

static void lay_out_scratch(attention_tiling *t)
{
    const int64_t head_rows = min64(t->tokens * t->ratio, TILE_ROWS_OF_Q);
    const int64_t rows = min64(head_rows * t->tile_heads, TILE_ROWS_OF_Q);
    const int64_t keys = t->pitch[OF_KEYS], values = t->pitch[OF_VALUES];
    int64_t staged = 0;
    for (int of = OF_KEYS; of <= OF_VALUES; of++)
        if (t->order[of] != BY_POSITION)
            staged =
                max64(staged, t->pitch[of] * dtype_bytes(t->tensors[TK_ATTENTION_KEYS + of].dtype));
    t->query_words = t->tensors[TK_ATTENTION_KEYS].dtype == TK_INT8 ? keys / 2 : keys;
    t->partial_bytes = (int64_t)sizeof(partial) + 4 * values;
    t->scratch_bytes = 0;
    t->queries_at = take_scratch(t, 4 * rows * t->query_words);
    t->scores_at = take_scratch(t, 4 * rows * CHUNK);
    t->scales_at = take_scratch(t, 4 * 2 * t->tile_heads * CHUNK);
    t->sums_at = take_scratch(t, 4 * rows * values);
    t->strip_at = take_scratch(t, 4 * STRIP_WORDS * max64(keys, CHUNK));
    t->columns_at = take_scratch(t, 4 * 2 * BAND * keys);
    t->staged_at = take_scratch(t, CHUNK * staged);
}

/* As if every sequence had max_length tokens, and an equal share of the queries. */
static void weigh_work(plan *p, attention_tiling *t)
{
    const tk_dtype cache = t->tensors[TK_ATTENTION_KEYS].dtype;
    const double sequences = (double)t->sequences, queries = (double)t->tokens / fmax(sequences, 1);
    const double length = (double)t->max_length, window = (double)t->window;
    const double seen =
        fmin(window, t->causal ? fmax(length / 2, length - (queries - 1) / 2) : length);
    const double channels = (double)(t->channels[OF_KEYS] + t->channels[OF_VALUES]);
    const double positions = sequences * (double)t->kv_heads * fmin(length, window + queries - 1);
    const double scales =
        (t->scaling[OF_KEYS] == SCALED_BY_TOKEN) + (t->scaling[OF_VALUES] == SCALED_BY_TOKEN);
    const double bytes =
        positions * ((double)(t->row_bytes[OF_KEYS] + t->row_bytes[OF_VALUES]) + 4 * scales);
    p->footprint.bytes_read += (int64_t)fmin(bytes, (double)MAX_TENSOR_BYTES);
    p->multiply_adds = (double)(t->tokens * t->ratio * t->kv_heads) * seen * channels;

    p->cold = true;

    const costs *c = p->budget.costs;
    const double floats = p->budget.vector_bytes / 4.0, lanes = floats * (cache == TK_INT8 ? 2 : 1);
    const double rows = queries * (double)t->ratio, heads = sequences * (double)t->kv_heads;
    const double tiles = heads * ceil(rows / TILE_ROWS_OF_Q);
    const double direct_rows = cache != TK_INT8 && p->budget.vector_bytes == 64 ? 8 : 4;
    const double vector =
        (rows <= direct_rows ? c->attention.direct_vector : c->attention.packed_vector) +
        (cache != TK_INT8 && dtype_bytes(cache) == 1 ? c->attention.float8_vector : 0);
    t->nanoseconds =
        tiles * (seen * channels / lanes * vector + ceil(seen / CHUNK) * c->attention.chunk) +
        heads * rows * (seen * c->attention.score + channels * c->attention.row_vector) / floats +
        p->multiply_adds / lanes * c->attention.product;

    const double pair = c->attention.score / floats + channels / lanes * c->attention.product;
    t->packing_as_rows = ceil(channels / lanes * c->attention.packed_vector / pair);
    t->row_as_positions = ceil(channels / floats * c->attention.row_vector / pair);
}

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
    const tk_attention_args *args = raw;
    const view *q = &tensors[TK_ATTENTION_Q], *keys = &tensors[TK_ATTENTION_KEYS],
               *table = &tensors[TK_ATTENTION_PAGE_TABLE];
    attention_tiling *t = (attention_tiling *)p->tiling;
    for (int i = 0; i <= TK_ATTENTION_OUT; i++)
        t->tensors[i] = operand_of(&tensors[i]);
    t->tokens = q->shape[0];
    t->sequences = tensors[TK_ATTENTION_LENGTHS].shape[0];
    t->pages = keys->shape[ALONG_PAGES];
    t->kv_heads = keys->shape[ALONG_HEADS];
    t->page_length = keys->shape[ALONG_POSITIONS];
    t->ratio = q->shape[1] / t->kv_heads;
    for (int of = OF_KEYS; of <= OF_VALUES; of++) {
        const view *cache = &tensors[TK_ATTENTION_KEYS + of],
                   *scales = &tensors[TK_ATTENTION_KEY_SCALES + of];
        t->channels[of] = last_length(cache);
        t->pitch[of] = round_up(t->channels[of], cache->dtype != TK_INT8 ? 16
                                                 : of == OF_KEYS         ? 32
                                                                         : STRIP_WORDS);
        t->row_bytes[of] = bytes_of_row(cache);
        t->order[of] = order_of(cache, of);
        t->scaling[of] = scaling_of_cache(scales, cache);
        p->footprint.bytes_read -= cache->bytes + scales->bytes;
    }

    if (__builtin_mul_overflow(t->page_length, present(table) ? table->shape[1] : 1,
                               &t->max_length))
        t->max_length = INT64_MAX;
    if (args->max_length.kind != TK_UNSET)
        t->max_length = min64(t->max_length, args->max_length.as.integer);
    if (t->max_length > INT32_MAX)
        return FAIL(error, TK_ERROR_SIZE,
                    "a sequence may have %" PRId64
                    " tokens, but max_length must keep that under 2^31",
                    t->max_length);
    t->window =
        args->window.kind == TK_UNSET ? INT32_MAX : min64(args->window.as.integer, INT32_MAX);
    t->causal = !args->non_causal;
    t->reciprocal = args->reciprocal_scale != 0;

    const double scale = real_or(args->scale, 1 / sqrt((double)t->channels[OF_KEYS])),
                 softcap = real_or(args->softcap, 0);
    t->scale = (float)(scale * M_LOG2E * (softcap > 0 ? 2 / softcap : 1));
    t->softcap = (float)(softcap * M_LOG2E);
    t->chunks = ceil_div(t->max_length, CHUNK);
    t->tile_heads = most_heads_in_tile(p, t);
    lay_out_scratch(t);
    weigh_work(p, t);

    p->key = KEY_FIELD(ATTENTION_CACHE_SHIFT, keys->dtype) |
             KEY_FIELD(ATTENTION_Q_SHIFT, q->dtype) |
             KEY_FIELD(ATTENTION_OUT_SHIFT, tensors[TK_ATTENTION_OUT].dtype) |
             KEY_FIELD(ATTENTION_SCALES_SHIFT, t->scaling[OF_KEYS]) |
             KEY_FIELD(ATTENTION_PAGED_SHIFT, present(table));
    set_tuning_shape(
        p, 4,
        (const int64_t[TK_MAX_RANK]){t->tokens, q->shape[1], t->channels[OF_KEYS], t->max_length});
    return TK_OK;
}

/* ---- Splits. Blocks weigh their shares as they run, when the lengths are known. ---- */

/* The planner cannot tell how uneven the sequences are, and larger units suffer more from that. */
static estimate weigh(const plan *p, int64_t units, double if_uneven, const char *reason)
{
    const attention_tiling *t = (const attention_tiling *)p->tiling;
    const bool shared = t->sequences > 1 && p->budget.threads > 1 && p->budget.blocks != 1;
    return (estimate){.reason = reason,
                      .phases = 1,
                      .units = units,
                      .nanoseconds = t->nanoseconds * (shared ? if_uneven : 1)};
}

static int64_t capped_product(int64_t a, int64_t b)
{
    return (double)a * (double)b < (double)MAX_TENSOR_BYTES ? a * b : MAX_TENSOR_BYTES;
}

static estimate estimate_sequences(const plan *p)
{
    const attention_tiling *t = (const attention_tiling *)p->tiling;
    return weigh(p, t->sequences, p->budget.costs->attention.uneven_sequences,
                 "a block reads all the heads of a page, but sequences may be uneven");
}

/* Where each position has its heads side by side, a core that reads fewer than a tile's also
 * fetches the lines beyond. That is felt if the rows are few enough to wait for memory, and the
 * tiles too few for most to go whole to one of so many parts. */
static double parting_nanoseconds(const plan *p, int64_t parts)
{
    const attention_tiling *t = (const attention_tiling *)p->tiling;
    const bool side_by_side =
        llabs(t->tensors[TK_ATTENTION_VALUES].stride[ALONG_HEADS]) == t->row_bytes[OF_VALUES];
    return side_by_side && t->tokens <= t->sequences &&
                   capped_product(t->sequences, t->kv_heads / t->tile_heads) < parts
               ? (double)min64(t->max_length, t->window) * p->budget.costs->attention.parted_cell
               : 0;
}

static estimate estimate_heads(const plan *p)
{
    const attention_tiling *t = (const attention_tiling *)p->tiling;
    estimate e =
        weigh(p, capped_product(t->sequences, t->kv_heads), p->budget.costs->attention.uneven_heads,
              "each cached byte is read by one block");
    e.shared_nanoseconds = parting_nanoseconds(p, p->budget.threads);
    /* Each piece walks the pages again, and has fewer neighbouring heads to read together. */
    e.piece_nanoseconds = (double)t->chunks * p->budget.costs->attention.chunk +
                          parting_nanoseconds(p, 2 * (int64_t)p->budget.threads);
    return e;
}

static estimate estimate_queries(const plan *p)
{
    const attention_tiling *t = (const attention_tiling *)p->tiling;
    const int64_t tiles = max64(t->sequences, ceil_div(t->tokens * t->ratio, TILE_ROWS_OF_Q));
    estimate e =
        weigh(p, capped_product(tiles, t->kv_heads), p->budget.costs->attention.uneven_heads,
              "the tiles of a prefill can be shared evenly");
    e.shared_nanoseconds = parting_nanoseconds(p, p->budget.threads);
    e.piece_nanoseconds = parting_nanoseconds(p, 2 * (int64_t)p->budget.threads);
    return e;
}

/* To write or to read the partials of one kv head. */
static double partials_nanoseconds(const plan *p)
{
    const attention_tiling *t = (const attention_tiling *)p->tiling;
    return (double)(t->tokens * t->ratio) * (double)t->chunks * (double)t->partial_bytes /
           p->budget.costs->bandwidth.l3;
}

static double head_fold_nanoseconds(const plan *p)
{
    const attention_tiling *t = (const attention_tiling *)p->tiling;
    return partials_nanoseconds(p) + (double)t->chunks * p->budget.costs->attention.fold *
                                         (double)ceil_div(t->tokens * t->ratio, FOLDED_ROWS);
}

static estimate estimate_chunks(const plan *p)
{
    const attention_tiling *t = (const attention_tiling *)p->tiling;
    if (t->tokens > MAX_CHUNKED_QUERIES)
        return (estimate){
            "it keeps results for each query and chunk, and so takes 64 queries at most",
            .refused = true};
    estimate e = weigh(p, capped_product(capped_product(t->sequences, t->kv_heads), t->chunks), 1,
                       "threads share a sequence, at the price of keeping each chunk's results");
    e.phases = 2;
    e.piece_nanoseconds = p->budget.costs->attention.chunk;
    e.nanoseconds += (double)t->kv_heads * (partials_nanoseconds(p) + head_fold_nanoseconds(p));
    return e;
}

static void fill(plan *p)
{
    attention_tiling *t = (attention_tiling *)p->tiling;
    take_scratch(t, area_gap_bytes(p));
    reserve(p, p->workers, t->scratch_bytes);
}

/* With counters, the worker that ends a tile folds it while the team waits. So a larger team has
 * tiles of fewer heads, and sequences of several queries keep the phase that shares out rows. */
static void fill_chunks(plan *p)
{
    enum { BLOCKS_FOR_A_TILE = 2 };
    attention_tiling *t = (attention_tiling *)p->tiling;
    const int64_t rows = t->tokens * t->ratio * t->kv_heads;
    fill(p);
    t->kept_at = reserve(p, rows, t->chunks * t->partial_bytes);
    if (p->workers == 1 || rows == 0 || t->tokens > t->sequences)
        return;
    t->counted_heads =
        min64(t->tile_heads, ceil_div(t->kv_heads, ceil_div(p->blocks, BLOCKS_FOR_A_TILE)));
    p->counters = rows;
    p->fold_nanoseconds = head_fold_nanoseconds(p) * (double)t->counted_heads / (double)t->tokens;
}

static const split splits[] = {
    [ATTENTION_SEQUENCES] = {{"sequences", "a block takes whole sequences"},
                             "sequences",
                             estimate_sequences,
                             fill,
                             .runs_in = PIECES},
    [ATTENTION_HEADS] = {{"heads", "a block takes kv heads of sequences"},
                         "kv heads of sequences",
                         estimate_heads,
                         fill,
                         .runs_in = PIECES},
    [ATTENTION_QUERIES] = {{"queries", "a block takes tiles of queries, weighted by what they see"},
                           "tiles of queries",
                           estimate_queries,
                           fill,
                           .runs_in = PIECES},
    [ATTENTION_CHUNKS] = {{"chunks", "blocks share a sequence, and then fold their results"},
                          "chunks of 128 positions",
                          estimate_chunks,
                          fill_chunks,
                          .runs_in = PIECES},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_attention_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(q, "[tokens, heads, channels]"), FLOAT_DTYPES, TK_INPUT},
    {ARG(keys, "[pages, kv heads, page length, channels]"), ANY_CACHE_DTYPES, TK_INPUT},
    {ARG(values, "as keys, perhaps with another dtype or other channels"), ANY_CACHE_DTYPES,
     TK_INPUT},
    {ARG(lengths, "the tokens of each sequence, the new ones included"), INDEX_DTYPES, TK_INPUT},
    {ARG(page_table, "[sequences, pages]"), INDEX_DTYPES, TK_INPUT, .optional = true},
    {ARG(query_lengths, "the queries of each sequence (1)"), INDEX_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(key_scales, "a scale cache, or [1, kv heads, 1, channels]"), SCALE_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(value_scales, "the same for the values"), SCALE_DTYPES, TK_INPUT, .optional = true},
    {ARG(key_zero_points, "[1, kv heads, 1, channels]"), ZERO_POINT_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(value_zero_points, "the same for the values"), ZERO_POINT_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(sinks, "[heads]: one more score, whose value is zero"), DTYPE(F32), TK_INPUT,
     .optional = true},
    {ARG(out, "[tokens, heads, the channels of values]"), FLOAT_DTYPES, TK_OUTPUT},
};

static const tk_attribute_info attributes[] = {
    {ARG(scale, "multiplies each score (1 / sqrt(channels))"), TK_NUMBER},
    {ARG(window, "a query sees this many positions, up to its own"), TK_NUMBER},
    {ARG(softcap, "scores become softcap * tanh(score / softcap)"), TK_NUMBER},
    {ARG(max_length, "bounds the lengths (what a sequence's pages hold)"), TK_NUMBER},
    {ARG(non_causal, "a query also sees the positions after its own"), TK_FLAG},
    {ARG(reciprocal_scale, "the scales are multipliers"), TK_FLAG},
};

static const tk_choice scalings[] = {
    {"none", UNSCALED}, {"token", SCALED_BY_TOKEN}, {"channel", SCALED_BY_CHANNEL}, {0}};
static const tk_choice pagings[] = {{"one", 0}, {"table", 1}, {0}};

static const tk_key_field key_fields[] = {
    {"cache", ATTENTION_CACHE_SHIFT, 6, tk_cache_choices},
    {"q", ATTENTION_Q_SHIFT, 6, tk_float_choices},
    {"out", ATTENTION_OUT_SHIFT, 6, tk_float_choices},
    {"key_scales_per", ATTENTION_SCALES_SHIFT, 2, scalings},
    {"pages", ATTENTION_PAGED_SHIFT, 1, pagings},
};

static const tiling_field tiling_fields[] = {
    TILING_FIELD(attention_tiling, sequences), TILING_FIELD(attention_tiling, kv_heads),
    TILING_FIELD(attention_tiling, ratio),     TILING_FIELD(attention_tiling, max_length),
    TILING_FIELD(attention_tiling, chunks),    TILING_FIELD(attention_tiling, scratch_bytes),
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_attention_def = {
    .about = {"attention", "attend to a quantised, paged cache", sizeof(tk_attention_args)},
    .number = 11,
    LIST(tensor),
    LIST(attribute),
    LIST(split),
    LIST(key_field),
    LIST(tiling_field),
    .infer = tk_check_attention,
    .describe = describe,
};
