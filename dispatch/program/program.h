/* A program is a list of phases, each a run of steps. A step is a call, or one phase of a call.
 *
 * The steps of a phase do not depend on each other, but for one case. A small step can be
 * *repeated*: every worker runs it before its first task of the phase, into a copy of the outputs
 * in its private memory, and the later steps of that phase read the copy. Whoever closes the phase
 * writes its own copies to the real outputs.
 *
 * The workspace holds the calls' own workspaces, each worker's private memory, and then the
 * counters. */
#ifndef DISPATCH_PROGRAM_PROGRAM_H
#define DISPATCH_PROGRAM_PROGRAM_H

#include "dispatch/bind.h"
#include "dispatch/team.h"
#include "tilekey/program.h"

/* The plan of all the calls that differ only in their pointers. */
typedef struct planned {
    struct planned *earlier;
    struct signature *signature;
    int threads;      /* that the call may use */
    uint32_t checked; /* the inputs that the driver's check reads */
    uint32_t partial; /* the outputs that a call reads, or may leave unwritten in part */
    bool repeats;     /* it is small enough to repeat, and so planned for one thread */
    plan plan;
} planned;

enum { NO_COPY = -1, NO_CHECK = -1 };

typedef struct step {
    call call;
    const planned *planned;
    int64_t number;    /* of its call */
    int64_t checker;   /* the step whose check serves this one, which may be itself; or NO_CHECK */
    int64_t workspace; /* where the call's starts: in private memory, if the whole call repeats */
    int64_t counter;   /* the first of the call's, among those of the phase */
    int phase;         /* of the call, unless that has one worker, who runs them all */
    bool repeated;

    /* Offsets in private memory that stand for the call's pointers, or NO_COPY: of an earlier
     * step's copy that this one reads, and of its own copy if it is repeated. */
    int32_t source[TK_MAX_TENSORS], copy[TK_MAX_TENSORS];
} step;

typedef struct program_phase {
    range steps;
    int queues;
    int64_t shared_bytes, private_bytes, counters;
    double nanoseconds;
} program_phase;

enum { MAX_STEPS_IN_PHASE = 12, REMEMBERED_CHECKS = 64 };

struct tk_program {
    /* A run. */
    team team;
    const program_phase *open; /* NULL before the first */
    int64_t end;               /* of the steps that run in it */
    char *workspace;
    const void *cleared; /* a workspace that is known to meet no tensor */
    tk_error error;

    team_word *words; /* for a team of `seats` */
    int seats;

    struct watch *watch; /* NULL unless a profile has its runs */

    const struct tuning *tuning;
    costs costs;
    planned *latest;
    step *steps;
    program_phase *phases;
    int64_t call_count, step_count, phase_count, capacity;
    int64_t shared_bytes, private_bytes, counters;
    int workers;
    bool fixed;

    /* The latest steps that have a check, and whose checked inputs no later step writes. */
    int64_t checks[REMEMBERED_CHECKS];
    int check_count;
};

/* A step has one task if its call has one worker, and none if it is repeated. */
static inline int blocks_of(const step *s)
{
    return s->repeated ? 0 : s->call.plan->workers == 1 ? 1 : s->call.plan->blocks;
}

static inline int phases_of(const plan *p)
{
    return p->workers == 1 ? 1 : p->phases - (p->counters > 0);
}

static inline double nanoseconds_of(const step *s)
{
    return s->call.plan->nanoseconds / phases_of(s->call.plan);
}

/* Finds a call's plan among the program's, or adds it. */
tk_status tk_find_plan(tk_program *g, const planned **found, const tk_operator *op,
                       const void *args, const tk_options *options, tk_error *error);

/* A call as it was added. Its arguments point into it. */
typedef struct stated_call {
    const tk_operator *op;
    tk_options options;
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    tk_tensor tensors[TK_MAX_TENSORS];
} stated_call;

void tk_restate_call(stated_call *c, const step *from);

/* Makes a program of the same calls, for so many threads and by another tuning table, which may be
 * NULL. `bandwidth` is the option, or 0 to leave that as it was. */
tk_status tk_replan(tk_program **copy, const tk_program *g, int threads, int64_t bandwidth,
                    const struct tuning *table, tk_error *error);

/* Appends a call's steps, for which there is room. */
void tk_schedule_call(tk_program *g, const planned *how, const call *c);

#endif
