/* attention's driver. Lay all the work end to end, by sequence, kv head, tile and chunk. A block
 * has an equal stretch of that, and takes the split's units whose middles lie in it. */
#include <math.h>

#include "kernels/attention/fold.h"
#include "kernels/attention/tile.h"
#include "kernels/team_word.h"

typedef struct share {
    const call *call;
    int worker;
    bool keeps; /* partials, to be folded later */
    double low, high;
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

/* A page has its heads side by side, so a tile with few rows takes several heads at once. */
static int64_t heads_in_tile(const call *c, const sequence *s)
{
    const attention_tiling *t = tiling_of(c);
    const int64_t most = max64(1, TILE_ROWS_OF_Q / (range_length(s->tokens) * t->ratio));
    return c->counters ? min64(most, t->counted_heads) : most;
}

/* A tile's counter is that of its first row. */
static void share_turns(const share *mine, const sequence *s, range heads, range rows, double start,
                        double cost)
{
    const call *c = mine->call;
    const attention_tiling *t = tiling_of(c);
    const int64_t all = turns_of(t, s, heads, rows);
    const range turns = own_pieces(mine, start, cost, all);
    if (c->counters && (all > 0 ? range_length(turns) == all : owns(mine, start, cost))) {
        tk_attend(c, mine->worker, s, heads, rows);
    } else if (range_length(turns) > 0) {
        const int64_t row =
            (s->tokens.first * t->kv_heads + heads.first * range_length(s->tokens)) * t->ratio +
            rows.first;
        tk_keep_partials(c, mine->worker, s, heads, rows, turns);
        if (c->counters && completes(&c->counters[row], range_length(turns), all))
            tk_fold_tile(c, s, heads, rows);
    }
}

/* If the heads are not `whole`, other blocks have some of their tiles or turns. */
static void run_heads(const share *mine, const sequence *s, range heads, double start, bool whole)
{
    const attention_tiling *t = tiling_of(mine->call);
    EACH_TILE (rows, t, s) {
        const double cost = cost_of_tile(t, s, rows) * (double)range_length(heads);
        if (mine->keeps)
            share_turns(mine, s, heads, rows, start, cost);
        else if (whole || owns(mine, start, cost))
            tk_attend(mine->call, mine->worker, s, heads, rows);
        start += cost;
    }
}

static void run(const call *c, const task *k)
{
    const attention_tiling *t = tiling_of(c);
    const int kind = c->plan->split;
    if (k->phase == 1) {
        tk_fold_partials(c, share_of(c, k, t->tokens * t->kv_heads * t->ratio));
        return;
    }
    const portion own = portion_of(c, k);
    double total = 0, start = 0;
    for (sequence s = BEFORE_THE_FIRST_SEQUENCE; c->plan->blocks > 1 && next_sequence(c, &s);)
        total += cost_of_head(t, &s) * (double)t->kv_heads;
    const share mine = {c, k->worker, kind == ATTENTION_CHUNKS,
                        own.from > 0 ? total * own.from : -HUGE_VAL,
                        own.to < 1 ? total * own.to : HUGE_VAL};

    for (sequence s = BEFORE_THE_FIRST_SEQUENCE; next_sequence(c, &s);) {
        const double head_cost = cost_of_head(t, &s), cost = head_cost * (double)t->kv_heads;
        if (head_cost == 0)
            continue;
        const int64_t together = heads_in_tile(c, &s);
        const bool whole = kind <= ATTENTION_HEADS || (together > 1 && !mine.keeps);
        range heads = {0, t->kv_heads};
        if (whole && kind != ATTENTION_SEQUENCES)
            heads = own_pieces(&mine, start, cost, t->kv_heads);
        else if (whole ? !owns(&mine, start, cost)
                       : start > mine.high + 1 || start + cost + 1 < mine.low)
            heads.end = 0;
        for (int64_t head = heads.first; head < heads.end; head += together)
            run_heads(&mine, &s, (range){head, min64(head + together, heads.end)},
                      start + head_cost * (double)head, whole);
        start += cost;
    }
}

const driver tk_attention_driver = {.check = tk_check_sequences, .run = run};
