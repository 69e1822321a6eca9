#include "kernels/attention/tile.h"

#include <math.h>
#include <string.h>

#include "kernels/attention/cache.h"
#include "kernels/attention/rows.h"

/* It is large, so it takes no initialiser. */
typedef struct tile {
    /* For the rows of one head after another: their queries', and their softmax so far. */
    _Alignas(CACHE_LINE) float factors[ROW_ROOM], offsets[ROW_ROOM], max[ROW_ROOM], sum[ROW_ROOM];
    float token_scales[2][CHUNK];
    chunk_rows rows;
    row_places places;
    lookahead ahead;

    const attention_tiling *tiling;
    const cache_stages *caches[2];
    range heads;
    bool keeps; /* partials, in place of folding them */
    bool scaled;
    char *scratch;

    head_rows head;    /* that is in hand */
    int64_t first_row; /* of that, among the tile's */
} tile;

static void hold_head(tile *w, int64_t head)
{
    w->head.head = head;
    w->first_row = (head - w->heads.first) * range_length(w->head.rows);
}

static uint32_t *words_at(const tile *w, int64_t place)
{
    return (uint32_t *)(w->scratch + place);
}

static uint32_t *queries_of_head(const tile *w)
{
    return words_at(w, w->tiling->queries_at) + w->first_row * w->tiling->query_words;
}

static float *sums_of_head(const tile *w)
{
    return (float *)words_at(w, w->tiling->sums_at) + w->first_row * w->tiling->pitch[OF_VALUES];
}

/* ---- One turn ---- */

static bool is_direct(const tile *w, int of)
{
    return range_length(w->head.rows) <= w->caches[of]->words->direct_rows &&
           (w->caches[of]->words->per_word == 1 || w->tiling->order[of] != BY_CHANNEL);
}

/* Keys are packed by their positions, and values by their channels. */
static void multiply(tile *w, const product *p, const chunk *k, int of)
{
    const cache_stages *stages = w->caches[of];
    cache_rows from;
    tk_find_rows(&from, k, of, w->head.head, &w->places, w->scratch);
    if (is_direct(w, of)) {
        stages->multiply_direct[of](p, &from, &w->ahead);
    } else {
        uint32_t *strip = words_at(w, w->tiling->strip_at);
        const range columns = of == OF_KEYS ? k->wanted : (range){0, from.channels};
        for (int64_t at = columns.first & -STRIP_WORDS; at < columns.end; at += STRIP_WORDS) {
            stages->pack[of](strip, &from, at, &w->ahead);
            stages->words->multiply[of](p, strip, at, from.channels, &w->ahead);
        }
    }
    tk_take_lead(&w->ahead);
}

static void find_weights(tile *w, const chunk *k)
{
    const attention_tiling *t = w->tiling;
    const product p = {.out = words_at(w, t->scores_at),
                       .out_pitch = CHUNK,
                       .words = queries_of_head(w),
                       .pitch = t->query_words,
                       .rows = &w->rows};
    multiply(w, &p, k, OF_KEYS);

    weighing g = {.scores = p.out,
                  .integer_scores = w->caches[OF_KEYS]->words->per_word == 2,
                  .factors = w->factors + w->first_row,
                  .offsets = t->tensors[TK_ATTENTION_KEY_ZERO_POINTS].dtype
                                 ? w->offsets + w->first_row
                                 : NULL,
                  .softcap = t->softcap};
    for (int of = OF_KEYS; of <= OF_VALUES && w->scaled; of++) {
        if (t->scaling[of] == SCALED_BY_TOKEN)
            tk_read_token_scales(w->token_scales[of], k, of, w->head.head);
        g.token_scales[of] = w->token_scales[of];
    }
    w->caches[OF_VALUES]->words->weigh(&g, &w->rows);
}

static product weights_times(const tile *w, uint32_t *out, int64_t out_pitch)
{
    return (product){.out = out,
                     .out_pitch = out_pitch,
                     .words = words_at(w, w->tiling->scores_at),
                     .rows = &w->rows};
}

static void keep_values(tile *w, const chunk *k)
{
    const int64_t bytes = w->tiling->partial_bytes;
    char *partials = kept_partials(&w->head, k->number);
    for (int i = 0; i < w->rows.count; i++) {
        partial *own = (partial *)(partials + i * bytes);
        own->max = w->rows.max[i];
        own->sum = w->rows.sum[i];
        own->unit = w->rows.unit[i];
    }
    const product p = weights_times(w, ((partial *)partials)->words, bytes / 4);
    multiply(w, &p, k, OF_VALUES);
}

/* A packed product folds as it goes. */
static void fold_values(tile *w, const chunk *k)
{
    const attention_stages *stages = stages_of(k->call);
    const int64_t pitch = w->tiling->pitch[OF_VALUES];
    const bool direct = is_direct(w, OF_VALUES);
    product p = weights_times(
        w, direct ? words_at(w, w->tiling->strip_at) : (uint32_t *)sums_of_head(w), pitch);
    p.folds = !direct;
    stages->merge(w->max + w->first_row, w->sum + w->first_row, &w->rows);
    multiply(w, &p, k, OF_VALUES);
    if (direct)
        w->caches[OF_VALUES]->words->fold(sums_of_head(w), pitch, p.out, pitch, &w->rows);
}

/* ---- All the turns ---- */

/* After its last turn, a block that takes whole tiles most likely goes on to the next kv head. */
static void take_turns(tile *w, range turns)
{
    const call *c = w->head.call;
    const sequence *s = w->head.sequence;
    const range seen = seen_by_rows(w->tiling, s, w->head.rows), heads = w->heads;
    const bool goes_on = !w->keeps && heads.end < w->tiling->kv_heads && !is_direct(w, OF_VALUES);
    chunk chunks[2], *k = chunks;
    int64_t head = heads.first + turns.first % range_length(heads);
    tk_find_chunk(k, c, s, seen.first / CHUNK + turns.first / range_length(heads), seen);
    if (is_direct(w, OF_VALUES)) {
        tk_aim_lookahead(&w->ahead, k, OF_KEYS, head);
        tk_take_lead(&w->ahead);
    }
    for (int64_t turn = turns.first; turn < turns.end; turn++) {
        hold_head(w, head);
        if (turn == turns.first || head == heads.first)
            tk_meet_chunk(&w->rows, &w->head, k->number);
        tk_aim_lookahead(&w->ahead, k, OF_VALUES, head);
        find_weights(w, k);

        const bool last = turn + 1 == turns.end;
        chunk *next = k;
        if (++head == heads.end && (!last || goes_on)) {
            next = &chunks[k == chunks];
            head = last ? head : heads.first;
            tk_find_chunk(next, c, s, last ? seen.first / CHUNK : k->number + 1, seen);
        }
        if (!last || goes_on)
            tk_aim_lookahead(&w->ahead, next, OF_KEYS, head);
        (w->keeps ? keep_values : fold_values)(w, k);
        k = next;
    }
}

static void start_tile(tile *w, const call *c, int worker, const sequence *s, range heads,
                       range rows)
{
    const attention_tiling *t = w->tiling = tiling_of(c);
    w->heads = heads;
    w->ahead = (lookahead){0};
    w->head = (head_rows){c, s, heads.first, rows};
    w->scratch = c->workspace + worker * t->scratch_bytes;
    w->scaled = t->scaling[OF_KEYS] == SCALED_BY_TOKEN ||
                t->scaling[OF_VALUES] == SCALED_BY_TOKEN ||
                t->tensors[TK_ATTENTION_KEY_ZERO_POINTS].dtype;
    for (int of = OF_KEYS; of <= OF_VALUES; of++) {
        w->caches[of] = cache_stages_of(c, of);
        for (int i = 0; i < CHUNK && w->scaled; i++)
            w->token_scales[of][i] = 1;
    }
}

static void read_queries(tile *w, int64_t head)
{
    hold_head(w, head);
    tk_read_queries(&w->head, queries_of_head(w), w->factors + w->first_row,
                    w->offsets + w->first_row, (float *)words_at(w, w->tiling->strip_at));
}

void tk_attend(const call *c, int worker, const sequence *s, range heads, range rows)
{
    tile w;
    start_tile(&w, c, worker, s, heads, rows);
    w.keeps = false;
    const int64_t count = range_length(heads) * range_length(rows);
    memset(words_at(&w, w.tiling->sums_at), 0, 4 * (size_t)(count * w.tiling->pitch[OF_VALUES]));
    for (int i = 0; i < ROW_ROOM; i++) {
        w.max[i] = -INFINITY;
        w.sum[i] = 0;
    }
    for (int64_t head = heads.first; head < heads.end; head++)
        read_queries(&w, head);
    const int64_t turns = turns_of(w.tiling, s, heads, rows);
    if (turns > 0)
        take_turns(&w, (range){0, turns});
    for (int64_t head = heads.first; head < heads.end; head++) {
        hold_head(&w, head);
        tk_write_outputs(&w.head, sums_of_head(&w), w.max + w.first_row, w.sum + w.first_row);
    }
}

void tk_keep_partials(const call *c, int worker, const sequence *s, range heads, range rows,
                      range turns)
{
    tile w;
    start_tile(&w, c, worker, s, heads, rows);
    w.keeps = true;
    for (int64_t i = 0; i < min64(range_length(turns), range_length(heads)); i++)
        read_queries(&w, heads.first + (turns.first + i) % range_length(heads));
    take_turns(&w, turns);
}
