#include "kernels/attention/tile.h"

#include <math.h>
#include <string.h>

#include "kernels/attention/cache.h"
#include "kernels/shared/prefetch.h"

/* It is large, so it takes no initialiser. */
typedef struct tile {
    _Alignas(CACHE_LINE) float token_scales[2][CHUNK];
    float scales[MAX_HEAD_CHANNELS],
        zero_points[MAX_HEAD_CHANNELS]; /* the keys', and later the values' */
    row_group all_groups[TILE_ROWS_OF_Q / ROW_GROUP];
    lookahead ahead;

    const call *call;
    const attention_tiling *tiling;
    const attention_stages *stages;
    const sequence *sequence;
    range heads, rows;
    int64_t count; /* of the rows, which each head has */
    tile_pass pass;
    char *scratch;

    /* The head in hand. */
    int64_t head, first_row;
    row_group *groups;
} tile;

static void hold_head(tile *w, int64_t head)
{
    w->head = head;
    w->first_row = (head - w->heads.first) * round_up(w->count, ROW_GROUP);
    w->groups = &w->all_groups[w->first_row / ROW_GROUP];
}

static uint32_t *words_at(const tile *w, int64_t place, int64_t row, int64_t pitch)
{
    return (uint32_t *)(w->scratch + place) + row * pitch;
}

static uint32_t *query_of(const tile *w, int64_t row)
{
    return words_at(w, w->tiling->queries_at, w->first_row + row, w->tiling->pitch[OF_KEYS]);
}

static float *sums_of(const tile *w, int64_t row)
{
    return (float *)words_at(w, w->tiling->sums_at, w->first_row + row,
                             w->tiling->pitch[OF_VALUES]);
}

/* ---- The rows, coming in and going out ---- */

typedef struct query_head {
    int64_t query, head; /* within the sequence, and among those that share the kv head */
} query_head;

static void next_row(query_head *at, int64_t ratio)
{
    if (++at->head == ratio)
        *at = (query_head){at->query + 1, 0};
}

static char *row_in(const tile *w, int tensor, query_head at)
{
    const int64_t *stride = w->tiling->tensors[tensor].stride;
    return w->call->buffers[tensor] + (w->sequence->tokens.first + at.query) * stride[0] +
           (w->head * w->tiling->ratio + at.head) * stride[1];
}

/* The heads of a later query are too far on for the hardware to guess. */
static void prefetch_row(const tile *w, int tensor, query_head at, int64_t channels)
{
    const operand *o = &w->tiling->tensors[tensor];
    prefetch_span(TO_L1, row_in(w, tensor, at), o->stride[0] * (w->tiling->ratio > 2 ? 2 : 6),
                  channels * dtype_bytes(o->dtype));
}

/* One for each channel, and then zeros; or NULL if there are none. */
static const float *read_factors(const tile *w, float *to, int tensor, int of)
{
    const attention_tiling *t = w->tiling;
    const operand *o = &t->tensors[tensor];
    if (!o->dtype || t->scaling[of] == SCALED_BY_TOKEN)
        return NULL;
    const char *from = w->call->buffers[tensor] + w->head * o->stride[ALONG_HEADS];
    memset(to, 0, 4 * (size_t)t->pitch[of]);
    if (o->dtype == TK_INT32)
        for (int64_t i = 0; i < t->channels[of]; i++)
            to[i] = (float)*(const int32_t *)(from + i * o->stride[ALONG_CHANNELS]);
    else
        tk_read_floats(w->stages->floats, to, from, o->dtype, o->stride[ALONG_CHANNELS],
                       t->channels[of]);
    if (t->reciprocal && tensor == TK_ATTENTION_KEY_SCALES + of) {
        w->stages->invert(to, t->channels[of]);
        memset(to + t->channels[of], 0, 4 * (size_t)(t->pitch[of] - t->channels[of]));
    }
    return to;
}

/* The scales of the keys' channels go into the query, and their zero points into its offset. */
static void start_rows(tile *w)
{
    const attention_tiling *t = w->tiling;
    const operand *q = &t->tensors[TK_ATTENTION_Q];
    const int64_t channels = t->channels[OF_KEYS], pitch = t->pitch[OF_KEYS];
    const float *scales = read_factors(w, w->scales, TK_ATTENTION_KEY_SCALES, OF_KEYS);
    const float *zero_points =
        read_factors(w, w->zero_points, TK_ATTENTION_KEY_ZERO_POINTS, OF_KEYS);
    _Alignas(CACHE_LINE) float values[MAX_HEAD_CHANNELS];
    memset(w->groups, 0, (size_t)ceil_div(w->count, ROW_GROUP) * sizeof *w->groups);
    memset(sums_of(w, 0), 0, 4 * (size_t)(w->count * t->pitch[OF_VALUES]));
    query_head at = {w->rows.first / t->ratio, w->rows.first % t->ratio};
    for (int64_t row = 0; row < w->count; row++, next_row(&at, t->ratio)) {
        row_group *g = &w->groups[row / ROW_GROUP];
        const int i = (int)(row % ROW_GROUP);
        g->seen[i] = seen_by(t, w->sequence, (range){at.query, at.query + 1});
        g->max[i] = -INFINITY;
        if (w->pass == FOLD_PARTIALS)
            continue;
        prefetch_row(w, TK_ATTENTION_Q, at, channels);
        tk_read_floats(w->stages->floats, values, row_in(w, TK_ATTENTION_Q, at), q->dtype,
                       q->stride[2], channels);
        if (channels < pitch)
            memset(values + channels, 0, 4 * (size_t)(pitch - channels));
        g->factor[i] = w->stages->prepare(query_of(w, row), values, scales, pitch) * t->scale;
        for (int64_t k = 0; zero_points && k < channels; k++)
            g->offset[i] += values[k] * zero_points[k];
    }
}

static void finish_rows(tile *w)
{
    const attention_tiling *t = w->tiling;
    const operand *out = &t->tensors[TK_ATTENTION_OUT], *sinks = &t->tensors[TK_ATTENTION_SINKS];
    const float *scales = read_factors(w, w->scales, TK_ATTENTION_VALUE_SCALES, OF_VALUES);
    const float *zero_points =
        read_factors(w, w->zero_points, TK_ATTENTION_VALUE_ZERO_POINTS, OF_VALUES);
    query_head at = {w->rows.first / t->ratio, w->rows.first % t->ratio};
    for (int64_t row = 0; row < w->count; row++, next_row(&at, t->ratio)) {
        const row_group *g = &w->groups[row / ROW_GROUP];
        const int i = (int)(row % ROW_GROUP);
        const float sink = sinks->dtype
                               ? *(const float *)(w->call->buffers[TK_ATTENTION_SINKS] +
                                                  (w->head * t->ratio + at.head) * sinks->stride[0])
                               : -INFINITY;
        prefetch_row(w, TK_ATTENTION_OUT, at, t->channels[OF_VALUES]);
        if (range_length(g->seen[i]) > 0)
            w->stages->finish(sums_of(w, row), t->pitch[OF_VALUES], g->max[i], g->sum[i], sink,
                              scales, zero_points);
        tk_write_floats(w->stages->floats, row_in(w, TK_ATTENTION_OUT, at), out->dtype,
                        out->stride[2], sums_of(w, row), t->channels[OF_VALUES]);
    }
}

/* ---- One chunk ---- */

/* The group that starts at `row`. False if it sees nothing of the chunk. */
static bool meet_chunk(weighing *g, tile *w, int64_t row, int64_t number)
{
    const attention_tiling *t = w->tiling;
    g->group = &w->groups[row / ROW_GROUP];
    g->count = (int)min64(ROW_GROUP, w->count - row);
    g->span = (range){CHUNK, 0};
    for (int i = 0; i < g->count; i++) {
        const range seen = within_chunk(g->group->seen[i], number);
        g->seen[i] = seen.first < seen.end ? seen : (range){0, 0};
        if (seen.first < seen.end)
            g->span = (range){min64(g->span.first, seen.first), max64(g->span.end, seen.end)};
    }
    g->scores = words_at(w, t->scores_at, row, CHUNK);
    g->key_scales = w->token_scales[OF_KEYS];
    g->value_scales = w->token_scales[OF_VALUES];
    g->softcap = t->softcap;
    g->partial_bytes = t->partial_bytes;
    const int64_t place =
        ((w->head * t->chunks + number) * t->tokens + w->sequence->tokens.first) * t->ratio +
        w->rows.first + row;
    g->partials = w->pass == WHOLE_TILE
                      ? w->scratch + t->partials_at
                      : w->call->workspace + t->kept_at + place * t->partial_bytes;
    return g->span.first < g->span.end;
}

static bool is_direct(const tile *w, int of)
{
    return w->count <= ROW_GROUP &&
           (w->stages->per_word == 1 || w->tiling->order[of] != BY_CHANNEL);
}

static void multiply_keys(tile *w, const chunk *k)
{
    const attention_tiling *t = w->tiling;
    uint32_t *strip = words_at(w, t->packed_at, 0, 0);
    product p = {.strip = strip,
                 .out_pitch = CHUNK,
                 .row_pitch = t->pitch[OF_KEYS],
                 .depth = {0, round_up(t->channels[OF_KEYS], 16) / w->stages->per_word}};
    if (is_direct(w, OF_KEYS)) {
        p.rows = query_of(w, 0);
        p.out = words_at(w, t->scores_at, 0, 0);
        p.count = (int)w->count;
        p.width = p.depth.end * w->stages->per_word;
        tk_multiply_chunk(&p, k, OF_KEYS, w->scratch + t->staged_at, &w->ahead);
        return;
    }
    for (int64_t at = k->wanted.first & -STRIP_WORDS; at < k->wanted.end; at += STRIP_WORDS) {
        tk_pack_chunk(strip, k, OF_KEYS, (range){at, at + STRIP_WORDS}, w->scratch + t->staged_at,
                      &w->ahead);
        for (int64_t row = 0; row < w->count; row += ROW_GROUP) {
            const range *seen = w->groups[row / ROW_GROUP].seen;
            p.count = (int)min64(ROW_GROUP, w->count - row);
            p.width = min64(STRIP_WORDS, seen[p.count - 1].end - k->start - at);
            p.rows = query_of(w, row);
            p.out = words_at(w, t->scores_at, row, CHUNK) + at;
            if (seen[0].first < k->start + at + STRIP_WORDS)
                w->stages->multiply(&p, &w->ahead);
        }
    }
}

/* An integer weight of 0 hides any value. A float one does not hide a NaN, so there only rows that
 * see the same go together. */
static void multiply_values(tile *w, const weighing *g, const chunk *k)
{
    const attention_tiling *t = w->tiling;
    const bool pairs = w->stages->per_word == 2;
    product p = {.out_pitch = g->partial_bytes / 4, .row_pitch = CHUNK};
    for (int row = 0; row < g->count; row += p.count) {
        const range seen = g->seen[row];
        for (p.count = 1; row + p.count < g->count &&
                          (pairs || memcmp(&g->seen[row + p.count], &seen, sizeof seen) == 0);)
            p.count++;
        p.depth = pairs ? (range){g->span.first / 2, ceil_div(g->span.end, 2)} : seen;
        p.rows = g->scores + row * CHUNK;
        uint32_t *out = ((partial *)(g->partials + row * g->partial_bytes))->words;
        if (is_direct(w, OF_VALUES)) {
            p.out = out;
            p.width = round_up(t->channels[OF_VALUES], 16);
            tk_multiply_chunk(&p, k, OF_VALUES, w->scratch + t->staged_at, &w->ahead);
            continue;
        }
        for (int64_t at = 0; at < t->pitch[OF_VALUES]; at += STRIP_WORDS) {
            p.strip = words_at(w, t->packed_at, at, pairs ? CHUNK / 2 : CHUNK);
            p.out = out + at;
            p.width = pairs ? STRIP_WORDS : min64(STRIP_WORDS, t->channels[OF_VALUES] - at);
            w->stages->multiply(&p, &w->ahead);
        }
    }
}

static void attend_to_chunk(tile *w, const chunk *k, const chunk *next)
{
    const attention_tiling *t = w->tiling;
    tk_aim_lookahead(&w->ahead, next, OF_KEYS);
    multiply_keys(w, k);
    tk_aim_lookahead(&w->ahead, next, OF_VALUES);
    for (int of = OF_KEYS; of <= OF_VALUES; of++)
        if (t->scaling[of] == SCALED_BY_TOKEN)
            tk_read_token_scales(w->token_scales[of], k, of);
    if (!is_direct(w, OF_VALUES))
        tk_pack_chunk(words_at(w, t->packed_at, 0, 0), k, OF_VALUES, (range){0, CHUNK},
                      w->scratch + t->staged_at, &w->ahead);
    for (int64_t row = 0; row < w->count; row += ROW_GROUP) {
        weighing g;
        if (!meet_chunk(&g, w, row, k->start / CHUNK))
            continue;
        w->stages->weigh(&g);
        multiply_values(w, &g, k);
        if (w->pass == WHOLE_TILE)
            w->stages->fold(&g, sums_of(w, row), t->pitch[OF_VALUES]);
    }
}

/* ---- All the chunks ---- */

/* After its last chunk, a block most likely goes on to the next heads. */
static void attend_to_chunks(tile *w, range chunks)
{
    const range seen = seen_by_rows(w->tiling, w->sequence, w->rows);
    for (int i = 0; i < CHUNK; i++)
        w->token_scales[OF_KEYS][i] = w->token_scales[OF_VALUES][i] = 1;
    chunk next;
    tk_find_chunk(&next, w->call, w->sequence, w->heads.first, chunks.first, seen);
    for (int64_t number = chunks.first; number < chunks.end; number++) {
        for (int64_t head = w->heads.first; head < w->heads.end; head++) {
            const chunk now = next;
            if (head + 1 < w->heads.end)
                next.head++;
            else if (number + 1 < chunks.end)
                tk_find_chunk(&next, w->call, w->sequence, w->heads.first, number + 1, seen);
            else
                tk_find_chunk(&next, w->call, w->sequence, min64(head + 1, w->tiling->kv_heads - 1),
                              seen.first / CHUNK, seen);
            hold_head(w, head);
            attend_to_chunk(w, &now, &next);
        }
    }
}

static void fold_chunks(tile *w, range chunks)
{
    weighing g;
    for (int64_t number = chunks.first; number < chunks.end; number++)
        for (int64_t row = 0; row < w->count; row += ROW_GROUP)
            if (meet_chunk(&g, w, row, number))
                w->stages->fold(&g, sums_of(w, row), w->tiling->pitch[OF_VALUES]);
}

void tk_attend(const call *c, int worker, const sequence *s, range heads, range rows, range chunks,
               tile_pass pass)
{
    tile w;
    w.call = c;
    w.tiling = tiling_of(c);
    w.stages = stages_of(c);
    w.sequence = s;
    w.heads = heads;
    w.rows = rows;
    w.count = range_length(rows);
    w.pass = pass;
    w.scratch = c->workspace + worker * w.tiling->scratch_bytes;

    for (int64_t head = heads.first; head < heads.end; head++) {
        hold_head(&w, head);
        start_rows(&w);
    }
    if (pass != FOLD_PARTIALS && range_length(chunks) > 0)
        attend_to_chunks(&w, chunks);
    for (int64_t head = heads.first; head < heads.end && pass != KEEP_PARTIALS; head++) {
        hold_head(&w, head);
        if (pass == FOLD_PARTIALS)
            fold_chunks(&w, chunks);
        finish_rows(&w);
    }
}
