#include "kernels/attention/tile.h"

#include <math.h>
#include <string.h>

#include "kernels/attention/cache.h"
#include "kernels/attention/rows.h"

/* The turns that are taken together: those of one chunk. */
typedef struct chunk_round {
    chunk chunk;
    range heads;
} chunk_round;

/* It is large, so it takes no initialiser. */
typedef struct tile {
    /* For the rows of one head after another: their queries', and their softmax so far. */
    _Alignas(CACHE_LINE) float factors[ROW_ROOM], offsets[ROW_ROOM], max[ROW_ROOM], sum[ROW_ROOM];
    chunk_rows rows; /* of a round's heads */
    uint8_t head_of_row[TILE_ROWS_OF_Q];
    row_places places;
    lookahead ahead;

    const call *call;
    const attention_tiling *tiling;
    const tile_work *work;
    const cache_stages *caches[2];
    int head_rows;
    bool direct[2], scaled;
    char *scratch;
} tile;

static head_rows rows_of(const tile *w, int64_t head)
{
    return (head_rows){w->call, &w->work->sequence, head, w->work->rows};
}

/* Among the tile's. */
static int64_t first_row_of(const tile *w, int64_t head)
{
    return (head - w->work->heads.first) * w->head_rows;
}

static uint32_t *words_at(const tile *w, int64_t place)
{
    return (uint32_t *)(w->scratch + place);
}

static uint32_t *queries_of_head(const tile *w, int64_t head)
{
    return words_at(w, w->tiling->queries_at) + first_row_of(w, head) * w->tiling->query_words;
}

static float *sums_of_head(const tile *w, int64_t head)
{
    return (float *)words_at(w, w->tiling->sums_at) +
           first_row_of(w, head) * w->tiling->pitch[OF_VALUES];
}

/* For each head of a round, one after another. */
static float *token_scales(const tile *w, int of)
{
    return (float *)words_at(w, w->tiling->scales_at) + of * w->tiling->tile_heads * CHUNK;
}

/* ---- One round ---- */

/* Keys are packed by their positions, and values by their channels. */
static void multiply(tile *w, const product *p, const chunk *k, int of, int64_t head)
{
    const cache_stages *stages = w->caches[of];
    cache_rows from;
    tk_find_rows(&from, k, of, head, &w->places, w->scratch);
    if (w->direct[of]) {
        stages->multiply_direct[of](p, &from, &w->ahead);
        return;
    }
    uint32_t *strip = words_at(w, w->tiling->strip_at);
    const range columns = of == OF_KEYS ? k->wanted : (range){0, from.channels};
    for (int64_t at = columns.first & -STRIP_WORDS; at < columns.end; at += STRIP_WORDS) {
        stages->pack[of](strip, &from, at, &w->ahead);
        stages->words->multiply[of](p, strip, at, from.channels, &w->ahead);
    }
}

static void find_scores(tile *w, const chunk_round *r)
{
    const attention_tiling *t = w->tiling;
    product p = {.out = words_at(w, t->scores_at),
                 .out_pitch = CHUNK,
                 .pitch = t->query_words,
                 .rows = &w->rows,
                 .count = w->head_rows};
    for (int64_t head = r->heads.first; head < r->heads.end; head++, p.out += p.count * CHUNK) {
        p.words = queries_of_head(w, head);
        if (w->scaled)
            tk_ask_for_token_scales(&r->chunk, head);
        multiply(w, &p, &r->chunk, OF_KEYS, head);
    }
}

static void find_weights(tile *w, const chunk_round *r)
{
    const attention_tiling *t = w->tiling;
    const int64_t first_row = first_row_of(w, r->heads.first);
    weighing g = {.scores = words_at(w, t->scores_at),
                  .integer_scores = w->caches[OF_KEYS]->words->per_word == 2,
                  .factors = w->factors + first_row,
                  .offsets = t->tensors[TK_ATTENTION_KEY_ZERO_POINTS].dtype ? w->offsets + first_row
                                                                            : NULL,
                  .head_of_row = w->head_of_row,
                  .softcap = t->softcap};
    for (int of = OF_KEYS; of <= OF_VALUES && w->scaled; of++) {
        if (t->scaling[of] == SCALED_BY_TOKEN)
            tk_read_token_scales(token_scales(w, of), &r->chunk, of, r->heads);
        g.token_scales[of] = token_scales(w, of);
    }
    w->caches[OF_VALUES]->words->weigh(&g, &w->rows);
}

/* `first` is the head's first row among the round's. */
static product weights_times(const tile *w, int first, uint32_t *out, int64_t out_pitch)
{
    return (product){.out = out,
                     .out_pitch = out_pitch,
                     .words = words_at(w, w->tiling->scores_at) + first * CHUNK,
                     .rows = &w->rows,
                     .count = w->head_rows};
}

static char *partials_of(const tile *w, const chunk_round *r)
{
    const head_rows h = rows_of(w, r->heads.first);
    return kept_partials(w->call, row_of_call(&h), r->chunk.number);
}

static void keep_values(tile *w, const chunk_round *r)
{
    const int64_t bytes = w->tiling->partial_bytes;
    char *partials = partials_of(w, r);
    for (int i = 0; i < w->rows.count; i++) {
        partial *own = (partial *)(partials + i * bytes);
        own->max = w->rows.max[i];
        own->sum = w->rows.sum[i];
        own->unit = w->rows.unit[i];
    }
    int first = 0;
    for (int64_t head = r->heads.first; head < r->heads.end; head++, first += w->head_rows) {
        const product p =
            weights_times(w, first, ((partial *)(partials + first * bytes))->words, bytes / 4);
        multiply(w, &p, &r->chunk, OF_VALUES, head);
    }
}

/* The round has all the tile's heads. */
static void fold_values(tile *w, const chunk_round *r)
{
    ((const attention_stages *)stages_of(w->call))->merge(w->max, w->sum, &w->rows);
    int first = 0;
    for (int64_t head = r->heads.first; head < r->heads.end; head++, first += w->head_rows) {
        product p =
            weights_times(w, first, (uint32_t *)sums_of_head(w, head), w->tiling->pitch[OF_VALUES]);
        p.kept = w->rows.kept + first;
        p.added = w->rows.added + first;
        multiply(w, &p, &r->chunk, OF_VALUES, head);
    }
}

/* ---- All the rounds ---- */

static void find_round(chunk_round *r, const call *c, const tile_work *work, int64_t turn)
{
    const range seen = seen_by_rows(tiling_of(c), &work->sequence, work->rows), heads = work->heads;
    r->heads.first = heads.first + turn % range_length(heads);
    r->heads.end = min64(heads.end, r->heads.first + work->turns.end - turn);
    tk_find_chunk(&r->chunk, c, &work->sequence, seen.first / CHUNK + turn / range_length(heads),
                  seen);
}

static void meet_round(tile *w, const chunk_round *r)
{
    const head_rows h = rows_of(w, r->heads.first);
    tk_meet_chunk(&w->rows, &h, r->chunk.number, (int)range_length(r->heads));
}

static void read_queries(tile *w)
{
    const range heads = w->work->heads, turns = w->work->turns;
    for (int64_t i = 0; i < min64(range_length(turns), range_length(heads)); i++) {
        const head_rows h = rows_of(w, heads.first + (turns.first + i) % range_length(heads));
        const int64_t first = first_row_of(w, h.head);
        tk_read_queries(&h, queries_of_head(w, h.head), w->factors + first, w->offsets + first,
                        (float *)words_at(w, w->tiling->strip_at));
    }
}

static void take_turns(tile *w, const tile_work *next_work)
{
    const tile_work *work = w->work;
    chunk_round rounds[2], *r = rounds;
    find_round(r, w->call, work, work->turns.first);
    if (w->direct[OF_VALUES] && !work->asked) {
        tk_aim_lookahead(&w->ahead, &r->chunk, OF_KEYS, r->heads);
        tk_finish_lookahead(&w->ahead);
    }
    read_queries(w);
    for (int64_t turn = work->turns.first; turn < work->turns.end;) {
        meet_round(w, r);
        tk_aim_lookahead(&w->ahead, &r->chunk, OF_VALUES, r->heads);
        find_scores(w, r);
        if (work->keeps) /* while the softmax leaves memory idle */
            prefetch_span(TO_L2, partials_of(w, r), 0, w->rows.count * w->tiling->partial_bytes);
        find_weights(w, r);
        tk_finish_lookahead(&w->ahead);

        chunk_round *next = &rounds[r == rounds];
        turn += range_length(r->heads);
        const tile_work *then = turn < work->turns.end ? work : next_work;
        if (range_length(then->turns) > 0) {
            find_round(next, w->call, then, then == work ? turn : then->turns.first);
            tk_aim_lookahead(&w->ahead, &next->chunk, OF_KEYS, next->heads);
        }
        (work->keeps ? keep_values : fold_values)(w, r);
        tk_finish_lookahead(&w->ahead);
        r = next;
    }
}

static void start_tile(tile *w, const call *c, int worker, const tile_work *work)
{
    const attention_tiling *t = w->tiling = tiling_of(c);
    const int heads = (int)range_length(work->heads);
    w->call = c;
    w->work = work;
    w->head_rows = (int)range_length(work->rows);
    w->ahead.line = w->ahead.end = 0;
    w->ahead.next = w->ahead.count = 0;
    w->scratch = c->workspace + worker * t->scratch_bytes;
    w->scaled = t->scaling[OF_KEYS] == SCALED_BY_TOKEN ||
                t->scaling[OF_VALUES] == SCALED_BY_TOKEN ||
                t->tensors[TK_ATTENTION_KEY_ZERO_POINTS].dtype;
    for (int of = OF_KEYS; of <= OF_VALUES; of++) {
        const word_stages *words = (w->caches[of] = cache_stages_of(c, of))->words;
        w->direct[of] = w->head_rows <= words->direct_rows &&
                        (words->per_word == 1 || t->order[of] != BY_CHANNEL);
        if (w->scaled && t->scaling[of] != SCALED_BY_TOKEN)
            for (int i = 0; i < heads * CHUNK; i++)
                token_scales(w, of)[i] = 1;
    }
    for (int head = 0; w->scaled && head < heads; head++)
        memset(w->head_of_row + head * w->head_rows, head, (size_t)w->head_rows);
}

static void clear_sums(tile *w)
{
    const int64_t count = first_row_of(w, w->work->heads.end);
    memset(words_at(w, w->tiling->sums_at), 0, 4 * (size_t)(count * w->tiling->pitch[OF_VALUES]));
    for (int i = 0; i < ROW_ROOM; i++) {
        w->max[i] = -INFINITY;
        w->sum[i] = 0;
    }
}

void tk_attend(const call *c, int worker, const tile_work *work, const tile_work *next)
{
    tile w;
    start_tile(&w, c, worker, work);
    if (!work->keeps)
        clear_sums(&w);
    if (range_length(work->turns) > 0)
        take_turns(&w, next);
    for (int64_t head = work->heads.first; !work->keeps && head < work->heads.end; head++) {
        const head_rows h = rows_of(&w, head);
        const int64_t first = first_row_of(&w, head);
        tk_write_outputs(&h, sums_of_head(&w, head), w.max + first, w.sum + first);
    }
}
