/* A call's buffers, ready to be timed: one set if warm, and if cold so many that each has left the
 * cache before its turn comes again. */
#ifndef LAB_ROTATION_H
#define LAB_ROTATION_H

#include <stdbool.h>

#include "tilekey/tilekey.h"

/* Its memory starts on a cache line, and is released with free. It may return NULL. */
typedef void *allocator(int64_t bytes);

/* A call that is to be timed. Its buffers are those of tk_bind. */
typedef struct timed_call {
    const tk_operator *op;
    const void *args;
    tk_options options;
    void *buffers[TK_MAX_TENSORS];
    bool cold;
    bool read_only; /* its outputs must be left as they are */
    allocator *allocate;
} timed_call;

typedef struct buffer_set {
    void *buffers[TK_MAX_TENSORS];
    void *owned[TK_MAX_TENSORS]; /* or NULL */
} buffer_set;

/* Gives the set copies of the tensors that the plan writes, or of `all`. Free it whatever happens.
 */
tk_status copy_buffers(buffer_set *to, const timed_call *from, const tk_plan *planned, bool all,
                       tk_error *error);
void free_buffers(buffer_set *set);

typedef struct rotation {
    buffer_set *sets;
    int count, next;
} rotation;

/* Free it whatever happens. */
tk_status rotation_make(rotation *turns, const timed_call *call, const tk_plan *planned,
                        tk_error *error);
void rotation_free(rotation *turns);

/* A plan to be timed on a rotation, which several may share. */
typedef struct contender {
    rotation *turns;
    tk_plan plan;
    const int64_t *bounds; /* for tk_set_shares, or NULL */
    int32_t bound_count;
    void *workspace;
    const char *ran; /* the split, after a call */
} contender;

tk_status contender_bind(tk_call *call, const contender *c, void *const *buffers, tk_error *error);

/* Binds to the next buffers and runs, as an engine that keeps its plans would. Binding must be
 * known to succeed. */
void contender_call(void *c);

#endif
