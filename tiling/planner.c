#include "tiling/planner.h"

#include <string.h>

#include "tiling/arguments.h"
#include "tiling/tuning.h"

/* Measured on two cores: waking a spinning team and joining it, with the blocks' cold starts; and
 * each barrier between phases. */
#define LAUNCH_NS 2500.0
#define BARRIER_NS 1200.0

static double team_nanoseconds(const estimate *e)
{
    return LAUNCH_NS + BARRIER_NS * (e->phases - 1);
}

/* Each block gets at least as much work as the team costs. A second block then starts to pay just
 * where it is first taken, so a slower split cannot win by being the first to get one. */
static int choose_blocks(const estimate *e, const budget *b)
{
    if (b->blocks > 0)
        return (int)max64(1, min64(b->blocks, e->units));
    const double worthwhile = e->nanoseconds / team_nanoseconds(e);
    const int blocks = worthwhile < b->threads ? (int)worthwhile : b->threads;
    return (int)max64(1, min64(blocks, e->units));
}

verdict tk_weigh_split(const plan *p, int index)
{
    verdict v = {.estimate = p->op->splits[index].estimate(p)};
    const estimate *e = &v.estimate;
    if (e->refused)
        return v;
    v.blocks = choose_blocks(e, &p->budget);
    v.nanoseconds = e->nanoseconds;
    const int workers = (int)min64(v.blocks, p->budget.threads);
    if (workers > 1) {
        const double largest_share = (double)ceil_div(e->units, workers) / (double)e->units;
        v.nanoseconds = e->nanoseconds * largest_share + team_nanoseconds(e);
    }
    return v;
}

/* The earlier split wins a tie. Every operator has one that always applies. */
static verdict choose_split(plan *p)
{
    verdict best = {.estimate.refused = true};
    for (int i = 0; i < p->op->split_count; i++) {
        const verdict v = tk_weigh_split(p, i);
        if (!v.estimate.refused && (best.estimate.refused || v.nanoseconds < best.nanoseconds)) {
            best = v;
            p->split = i;
        }
    }
    return best;
}

/* Takes a tuning entry's choice, if there is one and its split applies to this shape. */
static bool follow_tuning(plan *p, verdict *v)
{
    const tuning *t = p->budget.tuning;
    if (!t)
        return false;
    const situation s = situation_of(p);
    const int found = find_entry(t, &s);
    if (found == t->count || tk_weigh_split(p, t->entries[found].split).estimate.refused)
        return false;
    p->split = t->entries[found].split;
    p->budget.blocks = t->entries[found].blocks;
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

/* Assumes that every tensor is touched once, whole. An operator corrects that where it is wrong. */
static void count_traffic(plan *p, const view *tensors)
{
    p->used = p->written = p->in_place = 0;
    p->bytes_read = p->bytes_written = 0;
    for (int i = 0; i < p->op->tensor_count; i++) {
        if (tensors[i].elements == 0)
            continue;
        const bool written = p->op->tensors[i].role != TK_INPUT;
        p->used |= 1U << i;
        p->written |= (uint32_t)written << i;
        *(written ? &p->bytes_written : &p->bytes_read) += view_bytes(&tensors[i]);
    }
}

tk_status tk_tile(plan *p, const operator_def *op, const void *args, const budget *b,
                  const char *split_name, tk_error *error)
{
    arguments a;
    TRY(tk_check_inputs(&a, p->extents, op, args, NULL, error));
    TRY(tk_check_outputs(&a, p->extents, op, error));

    p->op = op;
    p->budget = *b;
    p->workspace_bytes = 0;
    count_traffic(p, a.tensors);
    TRY(op->describe(p, a.tensors, a.args, error));

    p->key |= KEY_FIELD(TK_KEY_OPERATOR_SHIFT, op->number);
    const view *sized = &a.tensors[op->shape_tensor];
    p->shape = (shape_class){{1}};
    for (int d = 0; d < sized->rank; d++)
        p->shape.bits[d] = class_of_length(sized->shape[d]);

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
    p->workers = (int)min64(v.blocks, b->threads);
    if (op->splits[p->split].fill)
        op->splits[p->split].fill(p);

    if (p->workspace_bytes > MAX_TENSOR_BYTES)
        return FAIL(error, TK_ERROR_SIZE, "the workspace would be more than 2^56 bytes");
    return TK_OK;
}
