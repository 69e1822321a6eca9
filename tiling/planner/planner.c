#include "tiling/planner/planner.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "tiling/planner/arguments.h"
#include "tiling/planner/model.h"
#include "tiling/planner/tuning_table.h"

/* Each block gets at least as much work as the team costs, and a team that would be slower than one
 * thread is not woken. */
static inline verdict weigh(const plan *p, estimate e)
{
    const budget *b = &p->budget;
    verdict v = {e, b->blocks > 0 ? (int)max64(1, min64(b->blocks, e.units)) : 1};
    v.nanoseconds = modelled_nanoseconds(p, &e, v.blocks, p->cold);
    if (b->blocks > 0 || b->threads == 1 || v.nanoseconds < 2 * b->costs->launch)
        return v;
    const double worthwhile = v.nanoseconds / team_nanoseconds(&e, b->costs);
    const int blocks =
        (int)max64(1, min64(worthwhile < b->threads ? (int)worthwhile : b->threads, e.units));
    const double shared = modelled_nanoseconds(p, &e, blocks, p->cold);
    return shared < v.nanoseconds ? (verdict){e, blocks, shared} : v;
}

verdict tk_weigh_split(const plan *p, int index)
{
    const estimate e = p->op->splits[index].estimate(p);
    return e.refused ? (verdict){e} : weigh(p, e);
}

/* The earlier split wins a tie. Every operator has one that always applies. If the caller asks for
 * a number of blocks, only the splits that come nearest to it compete. */
static verdict choose_split(plan *p)
{
    verdict best = {.nanoseconds = INFINITY};
    for (int i = 0, count = p->op->split_count; i < count; i++) {
        const estimate e = p->op->splits[i].estimate(p);
        if (e.refused)
            continue;
        const verdict v = weigh(p, e);
        if (p->budget.blocks && v.blocks != best.blocks ? v.blocks > best.blocks
                                                        : v.nanoseconds < best.nanoseconds) {
            best = v;
            p->split = i;
        }
    }
    return best;
}

/* Takes a tuning entry's choice, if there is one and its split applies to this shape. A caller who
 * did not ask for blocks may run just one on each thread, so there are never more. */
static bool follow_tuning(plan *p, verdict *v)
{
    const tuning *t = p->budget.tuning;
    if (!t)
        return false;
    int found = t->count;
    for (const char *const *isa = p->budget.lineage; *isa && found == t->count; isa++)
        found = find_entry(t, tuning_key_of(p, *isa));
    if (found == t->count || tk_weigh_split(p, t->entries[found].split).estimate.refused)
        return false;
    p->split = t->entries[found].split;
    p->budget.blocks = (int)min64(t->entries[found].blocks, p->budget.threads);
    p->budget.tile_bytes = t->entries[found].tile_bytes;
    *v = tk_weigh_split(p, p->split);
    return true;
}

static tk_status force_split(plan *p, verdict *v, const char *name, tk_error *error)
{
    const operator_def *op = p->op;
    for (p->split = 0; p->split < op->split_count; p->split++) {
        if (strcmp(name, op->splits[p->split].info.name) != 0)
            continue;
        *v = tk_weigh_split(p, p->split);
        if (v->estimate.refused)
            return FAIL(error, TK_ERROR_UNSUPPORTED, "split %s does not apply, because %s", name,
                        v->estimate.reason);
        return TK_OK;
    }
    phrase names = {""};
    for (int i = 0; i < op->split_count; i++)
        tk_phrase_add(&names, op->splits[i].info.name);
    return FAIL(error, TK_ERROR_ARGUMENT, "split is \"%.40s\", but it must be one of: %s", name,
                names.text);
}

/* Pieces let a thread that is ahead take work from one that is behind. They may cost this much. */
static int choose_pieces(const plan *p, const estimate *e)
{
    const double allowance = 0.04;
    if (p->workers <= 1 || p->budget.schedule == TK_SCHEDULE_FIXED ||
        p->op->splits[p->split].runs_in != PIECES)
        return 1;
    const double affordable = 1 + allowance * p->nanoseconds / p->blocks /
                                      (p->budget.costs->claim + e->piece_nanoseconds);
    const int64_t most = min64(p->units, MAX_BLOCKS) / p->blocks;
    return (int)max64(1, min64((int64_t)fmin(affordable, MAX_PIECES), most));
}

tk_status tk_describe_call(plan *p, const operator_def *op, const void *args, const budget *b,
                           tk_error *error)
{
    arguments a;
    TRY(tk_check_inputs(&a, &p->footprint, op, args, NULL, error));
    TRY(tk_check_outputs(&a, &p->footprint, op, error));

    p->op = op;
    p->budget = *b;
    p->workspace_bytes = 0;
    p->multiply_adds = 0;
    p->cold = false;

    TRY(op->describe(p, a.tensors, a.args, error));

    p->key |= KEY_FIELD(TK_KEY_OPERATOR_SHIFT, op->number);
    return TK_OK;
}

tk_status tk_split_call(plan *p, const char *split_name, bool any_worker, tk_error *error)
{
    verdict v;
    p->forced = split_name != NULL;
    p->tuned = !p->forced && follow_tuning(p, &v);
    if (split_name)
        TRY(force_split(p, &v, split_name, error));
    else if (!p->tuned)
        v = choose_split(p);
    p->key |= KEY_FIELD(TK_KEY_SPLIT_SHIFT, p->split);
    p->phases = v.estimate.phases;
    p->units = v.estimate.units;
    p->blocks = v.blocks;
    p->workers = (int)min64(any_worker && v.blocks > 1 ? INT_MAX : v.blocks, p->budget.threads);
    p->nanoseconds =
        p->workers == 1 ? v.nanoseconds : modelled_nanoseconds(p, &v.estimate, 1, p->cold);
    p->pieces = choose_pieces(p, &v.estimate);
    p->counters = 0;
    p->fold_nanoseconds = 0;
    if (p->op->splits[p->split].fill)
        p->op->splits[p->split].fill(p);

    if (p->workspace_bytes > MAX_TENSOR_BYTES)
        return FAIL(error, TK_ERROR_SIZE, "the workspace would be more than 2^56 bytes");
    return TK_OK;
}
