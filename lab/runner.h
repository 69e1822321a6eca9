/* A program that is planned again for some threads, and is ready to be timed. */
#ifndef LAB_RUNNER_H
#define LAB_RUNNER_H

#include "lab/sampling.h"
#include "tilekey/profile.h"
#include "tiling/planner/tuning_table.h"

typedef struct runner {
    tk_program *program;
    void *workspace;
    subject timing;
    tk_error error; /* of any run that has failed */
} runner;

/* Runs it at least once, unwatched. Free it whatever happens. */
tk_status runner_start(runner *r, const tk_program *calls, int threads, const tuning *table,
                       tk_error *error);
void runner_free(runner *r);

/* Samples each in turn, `least` times and then until each has had about `seconds`. It fails
 * once `interrupted`. `after`, which may be NULL, follows each sample. */
typedef struct rounds {
    int least;
    double seconds;
    bool (*interrupted)(void);
    void (*after)(void *context, int runner);
    void *context;
} rounds;

tk_status runners_time(runner *runners, int count, rounds how, tk_error *error);

#endif
