#include "bench/measure/rotation.h"

#include <stdlib.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"

/* Cold buffers together are this many times the last-level cache. */
enum { CACHE_FULLS = 4, MAX_COPIES = 1 << 14 };
#define MAX_ROTATION_BYTES (INT64_C(4) << 30)

void rotation_make(rotation *turns, const request *r, bool cold)
{
    instance first;
    instance_make(&first, r, true);
    int64_t count = 1;
    if (cold) {
        tk_plan plan;
        tk_error error;
        must(instance_plan(&first, &plan, &r->options, &error), &error);
        const int64_t moved =
            tk_plan_bytes_read(&plan) + (r->in_place ? 0 : tk_plan_bytes_written(&plan));
        count = 1 + CACHE_FULLS * tk_cache_bytes(3) / (moved + 1);
        if (count > 1 &&
            (count > MAX_COPIES || count > MAX_ROTATION_BYTES / (instance_bytes(&first) + 1)))
            die("this call moves only %s, and keeping it cold would take %" PRId64
                " copies of its %s; time it warm",
                size_text(moved).chars, count, size_text(instance_bytes(&first)).chars);
    }
    *turns = (rotation){.copies = allocate(count * (int64_t)sizeof first), .count = (int)count};
    turns->copies[0] = first;
    for (int i = 1; i < count; i++)
        instance_copy(&turns->copies[i], &first);
}

void rotation_free(rotation *turns)
{
    for (int i = 0; i < turns->count; i++)
        instance_free(&turns->copies[i]);
    free(turns->copies);
}

tk_status contender_plan(contender *c, rotation *turns, const tk_options *options, tk_error *error)
{
    c->turns = turns;
    const tk_status status = instance_plan(turns->copies, &c->plan, options, error);
    c->workspace = status == TK_OK ? allocate((int64_t)tk_plan_workspace(&c->plan)) : NULL;
    return status;
}

void contender_call(void *context)
{
    contender *c = context;
    rotation *turns = c->turns;
    c->ran = instance_run(&turns->copies[turns->next], &c->plan, c->workspace);
    turns->next = turns->next + 1 < turns->count ? turns->next + 1 : 0;
}
