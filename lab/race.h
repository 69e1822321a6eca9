/* A race: many ways of running one call, checked against each other and timed in turn. */
#ifndef LAB_RACE_H
#define LAB_RACE_H

#include "lab/rotation.h"
#include "lab/sampling.h"

enum { MAX_CANDIDATES = 512, MAX_AXIS = 64 };

typedef struct numbers {
    int count;
    int64_t values[MAX_AXIS];
} numbers;

typedef struct names {
    int count;
    const char *values[MAX_AXIS];
} names;

/* A way of the user's own to cut a call: see tk_set_shares. */
typedef struct own_shares {
    const char *split;
    const int64_t *bounds;
    int32_t count;
} own_shares;

/* What to try. An empty axis has the value in the call's options, or else the usual ones. */
typedef struct axes {
    names splits, isas;
    numbers blocks, tiles, schedules;
    int shares_count;
    own_shares shares[MAX_AXIS];
} axes;

typedef struct candidate {
    contender contender;
    tk_options options;
    bool is_default; /* what the planner does unasked */

    subject timing;
    summary seconds;
    summary ratio; /* over the fastest */
    bool ranked;   /* that ratio's interval is tight */
    bool tied;     /* it is ranked, and is the fastest or no slower */
    bool unsure;   /* it is not ranked, or its time's interval is wide */
} candidate;

typedef struct race {
    timed_call call;
    rotation turns;
    int threads;
    void *workspace;
    int count;
    candidate candidates[MAX_CANDIDATES]; /* once timed, the fastest first */
} race;

/* Lists the candidates, and checks that all write the same bytes. Free it whatever happens. */
tk_status race_start(race *r, const timed_call *timed, const axes *wanted, tk_error *error);
void race_free(race *r);

/* Samples in turn until none is unsure, or each has had about `seconds`, or `interrupted`. The
 * `others` are sampled in the same rounds. */
void race_time(race *r, double seconds, subject *others, int other_count,
               bool (*interrupted)(void));

/* Writes reason number `index` to distrust the times. False past the last. */
bool race_warning(const race *r, int index, char *text, size_t size);

const candidate *default_candidate(const race *r);
const char *schedule_of(const candidate *c);

/* The count of an event for each call, or NaN. */
double events_of(const candidate *c, int counter);

/* Whether two plans of one call have the same kernel, blocks and tiles. */
bool cuts_alike(const tk_plan *a, const tk_plan *b);

/* race_start's first step. */
tk_status list_candidates(race *r, const axes *wanted, tk_error *error);

#endif
