/* An instance's buffers, ready to be timed: one set if warm, and if cold so many that each has left
 * the cache before its turn comes again. */
#ifndef BENCH_MEASURE_ROTATION_H
#define BENCH_MEASURE_ROTATION_H

#include "bench/cases/instance.h"

typedef struct rotation {
    instance *copies;
    int count, next;
} rotation;

void rotation_make(rotation *turns, const request *r, bool cold);
void rotation_free(rotation *turns);

/* A plan to be timed on a rotation, which several may share. */
typedef struct contender {
    rotation *turns;
    tk_plan plan;
    void *workspace;
    const char *ran; /* the split, after a call */
} contender;

/* On success, the workspace is the caller's to free. */
tk_status contender_plan(contender *c, rotation *turns, const tk_options *options, tk_error *error);

/* Binds to the next buffers and runs, as an engine that keeps its plans would. */
void contender_call(void *c);

#endif
