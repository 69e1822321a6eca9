/* attention's driver. Lay all the work end to end, by sequence, kv head, tile and chunk. A block
 * has an equal stretch of that, and takes the split's units whose middles lie in it. */
#include <math.h>

#include "kernels/attention/fold.h"
#include "kernels/attention/rows.h"
#include "kernels/attention/tile.h"
#include "kernels/team_word.h"

typedef struct share {
    const call *call;
    int worker;
    double low, high;
    tile_work waiting; /* with no heads at first */
    bool peeks, done;  /* it only looks for the work that comes next; it has found that */
} share;

static int64_t pieces_before(double limit, double start, double cost, int64_t pieces)
{
    const double reach = (limit - start) / cost * (double)pieces + 0.5;
    return pieces == 0 || reach < 1 ? 0 : reach >= (double)pieces ? pieces : (int64_t)reach;
}

/* The block's part of some work that is cut into equal pieces. */
static range own_pieces(const share *mine, double start, double cost, int64_t pieces)
{
    return (range){pieces_before(mine->low, start, cost, pieces),
                   pieces_before(mine->high, start, cost, pieces)};
}

static bool owns(const share *mine, double start, double cost)
{
    return range_length(own_pieces(mine, start, cost, 1)) > 0;
}

/* Turns are weighed by their positions, since the chunk at either end may be short. */
static int64_t turns_before(double limit, double start, double cost, range seen, int64_t heads)
{
    const int64_t reach = pieces_before(limit, start, cost, range_length(seen) * heads);
    if (reach == 0)
        return 0;
    const int64_t number = (seen.first + (reach - 1) / heads) / CHUNK;
    const range part = within_chunk(seen, number);
    const int64_t within = reach - (number * CHUNK + part.first - seen.first) * heads;
    return (number - seen.first / CHUNK) * heads +
           (within + range_length(part) / 2) / range_length(part);
}

static range tile_at(const attention_tiling *t, const sequence *s, int64_t row)
{
    return (range){row, min64(row + TILE_ROWS_OF_Q, range_length(s->tokens) * t->ratio)};
}

#define EACH_TILE(rows, t, s) \
    for (range rows = tile_at(t, s, 0); range_length(rows) > 0; (rows) = tile_at(t, s, (rows).end))

/* In units of one row against one position. */
static double cost_of_tile(const attention_tiling *t, const sequence *s, range rows)
{
    return ((double)range_length(rows) + t->packing_as_rows) *
           ((double)range_length(seen_by_rows(t, s, rows)) + t->row_as_positions);
}

static double cost_of_head(const attention_tiling *t, const sequence *s)
{
    double cost = 0;
    EACH_TILE (rows, t, s)
        cost += cost_of_tile(t, s, rows);
    return cost;
}

/* Neighbouring heads lie together in the cache, so a tile with few rows takes several at once. */
static int64_t heads_in_tile(const call *c, const sequence *s)
{
    const attention_tiling *t = tiling_of(c);
    return max64(1, min64(c->counters ? t->counted_heads : t->tile_heads,
                          TILE_ROWS_OF_Q / (range_length(s->tokens) * t->ratio)));
}

/* A tile's counter is that of its first row. */
static void count_turns(const call *c, const tile_work *w)
{
    const int64_t row = row_of_call(&(const head_rows){c, &w->sequence, w->heads.first, w->rows});
    if (completes(&c->counters[row], range_length(w->turns),
                  turns_of(tiling_of(c), &w->sequence, w->heads, w->rows)))
        tk_fold_partials(c, (range){row, row + range_length(w->heads) * range_length(w->rows)});
}

/* Work waits until the next is known, so that it can ask for that one's keys. */
static void go_on_to(share *mine, const tile_work *next)
{
    const tile_work *w = &mine->waiting;
    if (range_length(w->heads) > 0) {
        tk_attend(mine->call, mine->worker, w, next);
        if (w->keeps && mine->call->counters)
            count_turns(mine->call, w);
    }
    const bool asked = range_length(w->turns) > 0;
    mine->waiting = *next;
    mine->waiting.asked = asked;
    mine->done = mine->peeks;
}

/* If the heads are not `whole`, other blocks have some of their tiles or turns. */
static void take_heads(share *mine, const sequence *s, range heads, double start, bool whole)
{
    const call *c = mine->call;
    const attention_tiling *t = tiling_of(c);
    EACH_TILE (rows, t, s) {
        const double cost = cost_of_tile(t, s, rows) * (double)range_length(heads);
        const int64_t all = turns_of(t, s, heads, rows);
        tile_work w = {*s, heads, rows, {0, all}};
        if (c->plan->split == ATTENTION_CHUNKS) {
            const range seen = seen_by_rows(t, s, rows);
            w.turns = (range){turns_before(mine->low, start, cost, seen, range_length(heads)),
                              turns_before(mine->high, start, cost, seen, range_length(heads))};
            w.keeps = !c->counters || range_length(w.turns) < all;
        }
        const bool by_turns = c->plan->split == ATTENTION_CHUNKS && (w.keeps || all > 0);
        if (!mine->done &&
            (by_turns ? range_length(w.turns) > 0 : whole || owns(mine, start, cost)))
            go_on_to(mine, &w);
        start += cost;
    }
}

static void take_portion(share *mine, portion own, double total)
{
    const call *c = mine->call;
    const attention_tiling *t = tiling_of(c);
    const int kind = c->plan->split;
    mine->low = own.from > 0 ? total * own.from : -HUGE_VAL;
    mine->high = own.to < 1 ? total * own.to : HUGE_VAL;
    double start = 0;
    for (sequence s = BEFORE_THE_FIRST_SEQUENCE;
         !mine->done && start <= mine->high + 1 && next_sequence(c, &s);) {
        const double head_cost = cost_of_head(t, &s), cost = head_cost * (double)t->kv_heads;
        if (head_cost == 0)
            continue;
        const int64_t together = heads_in_tile(c, &s);
        const bool whole = kind <= ATTENTION_HEADS || (together > 1 && kind != ATTENTION_CHUNKS);
        range heads = {0, t->kv_heads};
        if (whole && kind != ATTENTION_SEQUENCES)
            heads = own_pieces(mine, start, cost, t->kv_heads);
        else if (whole ? !owns(mine, start, cost) : start + cost + 1 < mine->low)
            heads.end = 0;
        for (int64_t head = heads.first; !mine->done && head < heads.end; head += together)
            take_heads(mine, &s, (range){head, min64(head + together, heads.end)},
                       start + head_cost * (double)head, whole);
        start += cost;
    }
}

static void run(const call *c, const task *k)
{
    const attention_tiling *t = tiling_of(c);
    if (k->phase == 1) {
        tk_fold_partials(c, share_of(c, k, t->tokens * t->kv_heads * t->ratio));
        return;
    }
    double total = 0;
    for (sequence s = BEFORE_THE_FIRST_SEQUENCE; c->plan->blocks > 1 && next_sequence(c, &s);)
        total += cost_of_head(t, &s) * (double)t->kv_heads;
    share mine = {c, k->worker};
    take_portion(&mine, portion_of(c, k), total);

    /* The worker most likely goes on with the block's next piece. */
    mine.peeks = true;
    if (k->piece + 1 < k->pieces && range_length(mine.waiting.heads) > 0) {
        task next = *k;
        next.piece++;
        take_portion(&mine, portion_of(c, &next), total);
    }
    if (!mine.done)
        go_on_to(&mine, &(const tile_work){0});
}

const driver tk_attention_driver = {.check = tk_check_sequences, .run = run};
