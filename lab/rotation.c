#include "lab/rotation.h"

#include <stdlib.h>
#include <string.h>

#include "tiling/planner/plan.h"

/* Cold buffers together are this many times the last-level cache. */
enum { CACHE_FULLS = 4, MAX_COPIES = 1 << 14 };
#define MAX_ROTATION_BYTES (INT64_C(4) << 30)

static const footprint *footprint_of(const tk_plan *planned)
{
    return &((const plan *)planned)->footprint;
}

/* The inputs that are an output too. */
static uint32_t replaced_in(const timed_call *call, const footprint *f)
{
    uint32_t replaced = 0;
    EACH_TENSOR (input, f->used & ~f->written)
        EACH_TENSOR (output, f->written & f->used)
            replaced |= (uint32_t)(call->buffers[input] == call->buffers[output]) << input;
    return replaced;
}

/* A copy keeps its place within a cache line. */
tk_status copy_buffers(buffer_set *to, const timed_call *from, const tk_plan *planned, bool all,
                       tk_error *error)
{
    const footprint *f = footprint_of(planned);
    const uint32_t replaced = replaced_in(from, f);
    *to = (buffer_set){0};
    memcpy(to->buffers, from->buffers, sizeof to->buffers);
    EACH_TENSOR (i, f->used & (all ? ~replaced : f->written)) {
        const extent *e = &f->extents[i];
        const char *start = (const char *)from->buffers[i] + e->low;
        const int64_t lead = (int64_t)((uintptr_t)start % CACHE_LINE), bytes = e->high - e->low;
        char *copy = to->owned[i] = from->allocate(lead + bytes);
        if (!copy)
            return FAIL(error, TK_ERROR_MEMORY, "could not allocate %" PRId64 " bytes", bytes);
        to->buffers[i] = (char *)memcpy(copy + lead, start, (size_t)bytes) - e->low;
        EACH_TENSOR (input, replaced)
            if (from->buffers[input] == from->buffers[i])
                to->buffers[input] = to->buffers[i];
    }
    return TK_OK;
}

void free_buffers(buffer_set *set)
{
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        free(set->owned[i]);
}

static tk_status count_cold_sets(int64_t *count, const timed_call *call, const footprint *f,
                                 tk_error *error)
{
    const uint32_t replaced = replaced_in(call, f);
    const int64_t moved = f->bytes_read + (replaced ? 0 : f->bytes_written);
    int64_t held = 0;
    EACH_TENSOR (i, f->used & ~replaced)
        held += f->extents[i].high - f->extents[i].low;
    *count = 1 + CACHE_FULLS * tk_cache_bytes(3) / (moved + 1);
    if (*count > 1 && (*count > MAX_COPIES || *count > MAX_ROTATION_BYTES / (held + 1)))
        return FAIL(error, TK_ERROR_SIZE,
                    "this call moves only %" PRId64
                    " bytes, and keeping it cold would take %" PRId64 " copies of its %" PRId64
                    "; time it warm",
                    moved, *count, held);
    return TK_OK;
}

tk_status rotation_make(rotation *turns, const timed_call *call, const tk_plan *planned,
                        tk_error *error)
{
    int64_t count = 1;
    *turns = (rotation){0};
    if (call->cold)
        TRY(count_cold_sets(&count, call, footprint_of(planned), error));
    turns->sets = calloc((size_t)count, sizeof *turns->sets);
    if (!turns->sets)
        return FAIL(error, TK_ERROR_MEMORY, "could not allocate a rotation");
    turns->count = (int)count;
    memcpy(turns->sets->buffers, call->buffers, sizeof call->buffers);
    for (int i = !call->read_only; i < count; i++)
        TRY(copy_buffers(&turns->sets[i], call, planned, i > 0, error));
    return TK_OK;
}

void rotation_free(rotation *turns)
{
    for (int i = 0; i < turns->count; i++)
        free_buffers(&turns->sets[i]);
    free(turns->sets);
}

tk_status contender_bind(tk_call *call, const contender *c, void *const *buffers, tk_error *error)
{
    TRY(tk_bind(call, &c->plan, buffers, c->workspace, tk_plan_workspace(&c->plan), error));
    return c->bounds ? tk_set_shares(call, c->bounds, c->bound_count, error) : TK_OK;
}

void contender_call(void *context)
{
    contender *c = context;
    rotation *turns = c->turns;
    tk_call call;
    contender_bind(&call, c, turns->sets[turns->next].buffers, NULL);
    tk_run(&call, NULL);
    c->ran = tk_call_split(&call);
    turns->next = turns->next + 1 < turns->count ? turns->next + 1 : 0;
}
