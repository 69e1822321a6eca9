/* A plan's account of itself. Estimates are pure, so they are made again here and not stored. */
#include "tilekey/explain.h"

#include <stdio.h>
#include <string.h>

#include "dispatch/plan.h"
#include "kernels/simd/float_state.h"
#include "tiling/planner/model.h"

static const plan *inside(const tk_plan *shell)
{
    return (const plan *)shell;
}

uint64_t tk_plan_key(const tk_plan *shell)
{
    return inside(shell)->key;
}

const char *tk_plan_key_field(const tk_plan *shell, int32_t index)
{
    const plan *p = inside(shell);
    const tk_key_field *field = tk_operator_key_field(&p->op->about, index);
    if (!field)
        return NULL;
    const int32_t value = (int32_t)(p->key >> field->shift & ((UINT64_C(1) << field->bits) - 1));
    const tk_choice *c = field->values;
    while (c->name && c->value != value)
        c++;
    return c->name;
}

const char *tk_plan_isa(const tk_plan *shell)
{
    return inside(shell)->budget.isa;
}

const char *tk_plan_split(const tk_plan *shell)
{
    const plan *p = inside(shell);
    return p->op->splits[p->split].info.name;
}

int64_t tk_plan_bytes_read(const tk_plan *shell)
{
    return inside(shell)->footprint.bytes_read;
}

int64_t tk_plan_bytes_written(const tk_plan *shell)
{
    return inside(shell)->footprint.bytes_written;
}

double tk_plan_multiply_adds(const tk_plan *shell)
{
    return inside(shell)->multiply_adds;
}

const char *tk_plan_tiling(const tk_plan *shell, int32_t index, int64_t *value)
{
    const plan *p = inside(shell);
    if (index < 0 || index >= p->op->tiling_field_count)
        return NULL;
    memcpy(value, p->tiling + p->op->tiling_fields[index].offset, sizeof *value);
    return p->op->tiling_fields[index].name;
}

const char *tk_plan_share(const tk_plan *shell, int32_t block, int64_t *first, int64_t *end)
{
    const plan *p = inside(shell);
    if (block < 0 || block >= p->blocks)
        return NULL;
    const range share = block_share(p, block);
    *first = share.first;
    *end = share.end;
    return p->op->splits[p->split].units;
}

double tk_plan_nanoseconds(const tk_plan *shell, int cold)
{
    const plan *p = inside(shell);
    const float_state saved = float_state_enter();
    const estimate e = p->op->splits[p->split].estimate(p);
    volatile double nanoseconds = modelled_nanoseconds(p, &e, p->blocks, cold);
    float_state_leave(saved);
    return nanoseconds;
}

int tk_plan_candidate(const tk_plan *shell, int32_t index, tk_candidate *candidate)
{
    const plan *p = inside(shell);
    if (index < 0 || index >= p->op->split_count)
        return 0;
    const verdict v = tk_weigh_guarded(p, index);
    *candidate = (tk_candidate){
        .split = p->op->splits[index].info.name,
        .reason = v.estimate.reason,
        .applies = !v.estimate.refused,
        .blocks = v.blocks,
        .nanoseconds = v.nanoseconds,
    };
    return 1;
}

static const char *why_this_many_blocks(const plan *p)
{
    if (p->budget.blocks > 0 && p->blocks == p->budget.blocks)
        return p->tuned ? "as the file says for shapes of this class" : "as the options ask";
    if (p->budget.blocks == 0 && p->blocks == p->budget.threads)
        return "one for each thread";
    if (p->blocks >= p->units)
        return "as the work cannot be cut finer";
    return "as there is too little work to repay waking more threads";
}

int tk_plan_why(const tk_plan *shell, char *text, size_t size)
{
    const plan *p = inside(shell);
    return snprintf(text, size, "%s %s: %s. It has %d block%s, %s.", tk_plan_split(shell),
                    p->forced  ? "is forced by the options"
                    : p->tuned ? "comes from the tuning file"
                               : "has the lowest estimate",
                    tk_weigh_guarded(p, p->split).estimate.reason, p->blocks,
                    p->blocks == 1 ? "" : "s", why_this_many_blocks(p));
}
