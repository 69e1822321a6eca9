/* From the axes of a race to its candidates. */
#include <string.h>

#include "lab/race.h"
#include "tiling/planner/plan.h"

bool cuts_alike(const tk_plan *a, const tk_plan *b)
{
    bool same = tk_plan_key(a) == tk_plan_key(b) && tk_plan_isa(a) == tk_plan_isa(b) &&
                tk_plan_blocks(a) == tk_plan_blocks(b);
    int64_t x, y;
    for (int i = 0; same && tk_plan_tiling(a, i, &x) && tk_plan_tiling(b, i, &y); i++)
        same = x == y;
    return same;
}

static bool same_plan(const candidate *a, const candidate *b)
{
    return cuts_alike(&a->contender.plan, &b->contender.plan) &&
           (tk_plan_workers(&a->contender.plan) == 1 || a->options.schedule == b->options.schedule);
}

/* Options that change nothing make no candidate. */
static tk_status enter(race *r, const tk_options *options, const own_shares *own, tk_error *error)
{
    if (r->count == MAX_CANDIDATES)
        return FAIL(error, TK_ERROR_SIZE,
                    "there are over %d candidates; name fewer targets, splits, blocks or tiles",
                    MAX_CANDIDATES);
    candidate *c = &r->candidates[r->count];
    *c = (candidate){.contender = {&r->turns, .bounds = own ? own->bounds : NULL,
                                   .bound_count = own ? own->count : 0},
                     .options = *options,
                     .is_default = r->count == 0};
    TRY(tk_plan_operator(&c->contender.plan, r->call.op, r->call.args, options, error));
    for (int i = 0; i < r->count && !own; i++)
        if (same_plan(&r->candidates[i], c))
            return TK_OK;
    r->count++;
    return TK_OK;
}

/* ---- The usual axes ---- */

static void add_number(numbers *axis, int64_t value)
{
    axis->values[axis->count++] = value;
}

static void add_name(names *axis, const char *name)
{
    axis->values[axis->count++] = name;
}

static names usual_splits(const race *r)
{
    names splits = {0};
    if (r->call.options.split)
        add_name(&splits, r->call.options.split);
    for (int i = 0; !r->call.options.split && tk_operator_split(r->call.op, i); i++)
        add_name(&splits, tk_operator_split(r->call.op, i)->name);
    return splits;
}

/* The default's, and then all but the portable one. */
static names usual_isas(const race *r)
{
    names isas = {1, {tk_plan_isa(&r->candidates->contender.plan)}};
    for (int i = 0; !r->call.options.isa && tk_isa_at(i + 1); i++)
        add_name(&isas, tk_isa_at(i));
    return isas;
}

static numbers usual_blocks(const race *r)
{
    numbers blocks = {0};
    if (r->call.options.blocks)
        add_number(&blocks, r->call.options.blocks);
    for (int count = 1; !r->call.options.blocks && count < 2 * r->threads; count *= 2)
        add_number(&blocks, min64(count, r->threads));
    return blocks;
}

static numbers usual_tiles(const race *r)
{
    return r->call.options.tile_bytes
               ? (numbers){1, {r->call.options.tile_bytes}}
               : (numbers){3, {0, tk_cache_bytes(1) / 8, tk_cache_bytes(2) / 4}};
}

/* ---- Every combination ---- */

static tk_status enter_each_size(race *r, tk_options o, const numbers *blocks, const numbers *tiles,
                                 tk_error *error)
{
    for (int b = 0; b < blocks->count; b++) {
        for (int t = 0; t < tiles->count; t++) {
            o.blocks = (int32_t)blocks->values[b];
            o.tile_bytes = tiles->values[t];
            TRY(enter(r, &o, NULL, error));
        }
    }
    return TK_OK;
}

/* Unless they are asked for, fixed shares are tried with the first target and tile alone. */
static tk_status enter_split(race *r, tk_options o, const axes *wanted, tk_error *error)
{
    const names isas = wanted->isas.count ? wanted->isas : usual_isas(r);
    const numbers blocks = wanted->blocks.count ? wanted->blocks : usual_blocks(r),
                  tiles = wanted->tiles.count ? wanted->tiles : usual_tiles(r),
                  schedules =
                      wanted->schedules.count ? wanted->schedules : (numbers){1, {o.schedule}};
    for (int i = 0; i < isas.count; i++) {
        for (int s = 0; s < schedules.count; s++) {
            o.isa = isas.values[i];
            o.schedule = schedules.values[s];
            TRY(enter_each_size(r, o, &blocks, &tiles, error));
        }
    }
    o.isa = isas.values[0];
    o.schedule = TK_SCHEDULE_FIXED;
    return wanted->schedules.count
               ? TK_OK
               : enter_each_size(r, o, &blocks, &(const numbers){1, {tiles.values[0]}}, error);
}

/* A split that does not apply to this shape is passed over. One that does not exist is an error. */
static bool is_ruled_out(const race *r, const char *split)
{
    tk_candidate c;
    for (int i = 0; tk_plan_candidate(&r->candidates->contender.plan, i, &c); i++)
        if (strcmp(c.split, split) == 0)
            return !c.applies;
    return false;
}

/* The user's shares are run as they are given, with no thread taking another's. */
static tk_status enter_own(race *r, const own_shares *own, tk_error *error)
{
    if (own->count < 2 || own->count > MAX_BLOCKS + 1)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "the shares of %.40s have %d bounds, but they must have from 2 to %d",
                    own->split, own->count, MAX_BLOCKS + 1);
    tk_options o = r->call.options;
    o.split = own->split;
    o.blocks = own->count - 1;
    o.schedule = TK_SCHEDULE_FIXED;
    return enter(r, &o, own, error);
}

tk_status list_candidates(race *r, const axes *wanted, tk_error *error)
{
    TRY(enter(r, &r->call.options, NULL, error));
    const names splits = wanted->splits.count ? wanted->splits : usual_splits(r);
    for (int i = 0; i < splits.count; i++) {
        tk_options o = r->call.options;
        o.split = splits.values[i];
        if (!is_ruled_out(r, o.split))
            TRY(enter_split(r, o, wanted, error));
    }
    for (int i = 0; i < wanted->shares_count; i++)
        TRY(enter_own(r, &wanted->shares[i], error));
    return TK_OK;
}
