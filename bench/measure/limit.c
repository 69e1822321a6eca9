#include "bench/measure/limit.h"

#include <stdlib.h>
#include <string.h>

#include "bench/base/memory.h"
#include "bench/measure/timing.h"
#include "dispatch/limits/memory_loop.h"

enum { PAGE = 4096 };

typedef struct method {
    const char *name;
    loop_style style;
    bool libc;
} method;

static const method methods[] = {
    {"loop", {.parts = 1}},
    {"loop, prefetching", {.parts = 1, .prefetch = true}},
    {"loop, streaming", {.parts = 1, .stream = true}},
    {"loop, streaming and prefetching", {.parts = 1, .stream = true, .prefetch = true}},
    {"two loops at once", {.parts = 2}},
    {"two loops at once, streaming", {.parts = 2, .stream = true, .prefetch = true}},
    {"four loops at once", {.parts = 4, .prefetch = true}},
    {"eight loops at once", {.parts = 8, .prefetch = true}},
    {"memcpy and memset", {.parts = 1}, .libc = true},
};

static int64_t whole_pages(int64_t bytes)
{
    return (bytes + PAGE - 1) / PAGE * PAGE;
}

/* The half page keeps loads and stores from looking alike in their low twelve bits. */
static int64_t target_offset(const limit *l)
{
    return l->in_place ? 0 : whole_pages(l->bytes_read) + PAGE / 2;
}

static int64_t copy_bytes(const limit *l)
{
    return whole_pages(l->bytes_read) + whole_pages(l->bytes_written) + PAGE;
}

static void move_share(const limit *l, char *memory, int share)
{
    const int64_t reads = l->bytes_read / GRANULE / l->team,
                  writes = l->bytes_written / GRANULE / l->team;
    const char *from = memory + share * reads * GRANULE;
    char *to = memory + target_offset(l) + share * writes * GRANULE;
    const method *m = &methods[l->method];
    if (!m->libc) {
        tk_move_granules(to, writes, from, reads, m->style);
        return;
    }
    const int64_t both = reads < writes ? reads : writes;
    memcpy(to, from, (size_t)(both * GRANULE));
    memset(to + both * GRANULE, !l->zeros, (size_t)((writes - both) * GRANULE));
    tk_move_granules(to, 0, from + both * GRANULE, reads - both, m->style);
}

void limit_call(void *context)
{
    limit *l = context;
    char *memory = l->memory + l->next_copy++ % l->copies * copy_bytes(l);
    if (l->team == 1) {
        move_share(l, memory, 0);
        return;
    }
#ifdef _OPENMP
#pragma omp parallel for num_threads(l->team) schedule(static)
#endif
    for (int share = 0; share < l->team; share++)
        move_share(l, memory, share);
}

/* Trials share the winner's place in the rotation, so that none finds another's buffers in cache.
 */
typedef struct trial {
    limit *limit;
    int method, team;
} trial;

static void trial_call(void *context)
{
    const trial *t = context;
    t->limit->method = t->method;
    t->limit->team = t->team;
    limit_call(t->limit);
}

limit limit_of(const tk_operator *op, const tk_plan *plan, bool in_place, int copies, int threads)
{
    const int64_t read = tk_plan_bytes_read(plan), written = tk_plan_bytes_written(plan);
    const bool zeros = op == tk_operator_named("matrix_diag") && read <= written / 16;
    return (limit){read, written, in_place, copies, threads, .zeros = zeros};
}

void limit_prepare(limit *l, bool warm)
{
    l->memory = allocate(l->copies * copy_bytes(l));
    if (!l->zeros)
        memset(l->memory, 1, (size_t)(l->copies * copy_bytes(l)));

    static trial trials[2 * COUNT_OF(methods)];
    static subject subjects[2 * COUNT_OF(methods)];
    const bool small = l->bytes_read + l->bytes_written < tk_cache_bytes(3);
    int count = 0;
    for (int m = 0; m < COUNT_OF(methods); m++) {
        if (methods[m].libc ? l->in_place : l->only_libc && !l->in_place)
            continue;
        trials[count++] = (trial){l, m, l->threads};
        if (small && l->threads > 1)
            trials[count++] = (trial){l, m, 1};
    }
    for (int i = 0; i < count; i++)
        subjects[i] = (subject){trial_call, &trials[i]};
    measure(subjects, count, 0, 5, warm);

    int best = 0;
    for (int i = 1; i < count; i++)
        if (seconds_of(&subjects[i]).median < seconds_of(&subjects[best]).median)
            best = i;
    l->method = trials[best].method;
    l->team = trials[best].team;
}

const char *limit_method(const limit *l)
{
    return methods[l->method].name;
}

void limit_free(limit *l)
{
    free(l->memory);
}
