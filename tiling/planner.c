#include "tiling/planner.h"

#include <string.h>

#include "tiling/arguments.h"

/* Waking a spinning team and joining it takes about a microsecond, and so does each barrier between
 * phases, once the lines that they share have changed cores. */
#define BARRIER_NS 1000.0

/* A block must repay the launch and its own cold start several times over, so that a second thread
 * is never a loss. */
#define MIN_BLOCK_NS 3000.0

static int choose_blocks(const estimate *e, const budget *b)
{
    if (b->blocks > 0)
        return (int)max64(1, min64(b->blocks, e->units));
    const double worthwhile = e->nanoseconds / (MIN_BLOCK_NS * e->phases);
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
        v.nanoseconds = e->nanoseconds * largest_share + BARRIER_NS * e->phases;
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
    TRY(tk_check_inputs(&a, p->extents, op, args, error));
    TRY(tk_check_outputs(&a, p->extents, op, error));

    p->op = op;
    p->budget = *b;
    p->workspace_bytes = 0;
    count_traffic(p, a.tensors);
    TRY(op->describe(p, a.tensors, a.args, error));

    verdict v;
    p->forced = split_name != NULL;
    if (p->forced)
        TRY(force_split(p, &v, split_name, error));
    else
        v = choose_split(p);
    p->key |=
        KEY_FIELD(TK_KEY_OPERATOR_SHIFT, op->number) | KEY_FIELD(TK_KEY_SPLIT_SHIFT, p->split);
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
