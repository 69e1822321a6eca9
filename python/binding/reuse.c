#include "reuse.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A model has a few shapes for each operator. One workspace is kept, unless it is huge. */
enum { PLAN_BITS = 6, MAX_KEPT_BYTES = 64 << 20, HUGE_PAGE = 2 << 20 };

static struct {
    signature signature;
    tk_plan plan;
} plans[1 << PLAN_BITS];

static workspace kept;

void link_arguments(void *args, const signature *s)
{
    memcpy(args, s->attributes, s->op->args_bytes);
    for (int i = 0; i < s->tensor_count; i++)
        *(const tk_tensor **)((char *)args + tk_operator_tensor(s->op, i)->offset) =
            s->tensors[i].dtype ? &s->tensors[i] : NULL;
}

tk_status recall_plan(tk_plan *plan, const signature *s, tk_error *error)
{
    const uint64_t mixer = 0x9E3779B97F4A7C15;
    uint64_t hash = (uintptr_t)s->op;
    for (const tk_tensor *t = s->tensors; t < s->tensors + s->tensor_count; t++)
        for (int d = 0; d < t->rank; d++)
            hash = (hash + (uint64_t)t->shape[d] + t->dtype) * mixer;
    const size_t slot = hash * mixer >> (64 - PLAN_BITS);
    const size_t bytes = signature_bytes(s);

    if (memcmp(&plans[slot].signature, s, bytes) ==
        0) { // NOLINT(bugprone-suspicious-memory-comparison)
        *plan =
            plans[slot].plan; /* a copy, as another thread may take the slot while this one runs */
        return TK_OK;
    }
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    link_arguments(args, s);
    const tk_status status = tk_plan_operator(plan, s->op, args, &s->options, error);
    if (status == TK_OK) {
        memcpy(&plans[slot].signature, s, bytes);
        plans[slot].plan = *plan;
    }
    return status;
}

void ask_for_huge_pages(void *memory, int64_t bytes)
{
    const int64_t before = (int64_t)(-(uintptr_t)memory % HUGE_PAGE);
    if (bytes - before >= HUGE_PAGE)
        madvise((char *)memory + before, (size_t)((bytes - before) & -HUGE_PAGE), MADV_HUGEPAGE);
}

void *allocate_lines(int64_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : 64, (size_t)bytes + 1) != 0)
        return NULL;
    ask_for_huge_pages(memory, bytes);
    return memory;
}

workspace borrow_workspace(size_t bytes)
{
    const workspace w = kept;
    if (!w.memory || w.bytes < bytes)
        return (workspace){allocate_lines((int64_t)bytes), bytes};
    kept = (workspace){0};
    return w;
}

void return_workspace(workspace w)
{
    if (w.bytes < kept.bytes || w.bytes > MAX_KEPT_BYTES) {
        free(w.memory);
        return;
    }
    free(kept.memory);
    kept = w;
}
