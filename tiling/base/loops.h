/* Nested loops that walk a few tensors in step, with every dimension merged that can be. */
#ifndef TILING_BASE_LOOPS_H
#define TILING_BASE_LOOPS_H

#include <stdbool.h>

#include "tilekey/core.h"

enum { LOOP_TENSORS = 4 };

typedef struct loop {
    int64_t count;
    int64_t stride[LOOP_TENSORS]; /* in bytes */
} loop;

typedef struct loops {
    int depth;
    int64_t count;          /* of all its loops together */
    loop loop[TK_MAX_RANK]; /* the outermost first */
} loops;

static inline void loops_clear(loops *n)
{
    n->depth = 0;
    n->count = 1;
}

/* Whether `outer` goes on, in every tensor, just where a whole run of `inner` ends. */
static inline bool loop_continues(const loop *outer, const loop *inner)
{
    for (int t = 0; t < LOOP_TENSORS; t++)
        if (outer->stride[t] != inner->count * inner->stride[t])
            return false;
    return true;
}

/* Adds a loop inside the others. */
static inline void loops_add(loops *n, loop inner)
{
    n->count *= inner.count;
    if (inner.count == 1)
        return;
    if (n->depth > 0 && loop_continues(&n->loop[n->depth - 1], &inner))
        inner.count *= n->loop[--n->depth].count;
    n->loop[n->depth++] = inner;
}

/* The innermost loop: a single turn if there is none. */
static inline loop loops_inner(const loops *n)
{
    return n->depth > 0 ? n->loop[n->depth - 1] : (loop){.count = 1};
}

/* A position in nested loops. */
typedef struct cursor {
    int64_t offset[LOOP_TENSORS]; /* in bytes */
    int64_t index[TK_MAX_RANK];
} cursor;

static inline void cursor_move(cursor *c, const loop *l, int64_t turns)
{
    for (int t = 0; t < LOOP_TENSORS; t++)
        c->offset[t] += turns * l->stride[t];
}

static inline void cursor_seek(cursor *c, const loops *n, int64_t position)
{
    for (int t = 0; t < LOOP_TENSORS; t++)
        c->offset[t] = 0;
    for (int d = n->depth - 1; d >= 0; d--) {
        const int64_t count = n->loop[d].count;
        const bool wraps = position >= count && count > 0; /* most seeks need no division */
        c->index[d] = wraps ? position % count : position;
        position = wraps ? position / count : 0;
        cursor_move(c, &n->loop[d], c->index[d]);
    }
}

/* How many positions from this one on are in the same run of the innermost loop. */
static inline int64_t cursor_run(const cursor *c, const loops *n)
{
    return n->depth > 0 ? n->loop[n->depth - 1].count - c->index[n->depth - 1] : 1;
}

/* Moves on by no more than cursor_run positions. The one after the last is the first. */
static inline void cursor_advance(cursor *c, const loops *n, int64_t turns)
{
    for (int d = n->depth - 1; d >= 0; d--, turns = 1) {
        const loop *l = &n->loop[d];
        if (c->index[d] + turns < l->count) {
            c->index[d] += turns;
            cursor_move(c, l, turns);
            return;
        }
        cursor_move(c, l, -c->index[d]);
        c->index[d] = 0;
    }
}

#endif
