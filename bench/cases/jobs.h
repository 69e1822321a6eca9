/* The cases that a command line asks to have timed. */
#ifndef BENCH_CASES_JOBS_H
#define BENCH_CASES_JOBS_H

#include "bench/cases/command.h"

typedef struct job {
    const tk_operator *op;
    text name;
    text settings;       /* of the case and its variant, which the user's own override */
    const char *variant; /* the second part of those */
    text shape;          /* from a range or a list; it overrides the user's */
    int line;            /* of that list, or 0 */
    bool cold;
} job;

enum { MAX_JOBS = 4096 };

/* The user's shapes or inputs, if they gave any. Otherwise the standard cases: without an operator
 * the everyday ones, and with `every_variant` and an operator, all in all their variants. */
int list_jobs(job *jobs, const invocation *v, bool every_variant);

/* Only those of the SHAPE_OPTIONS, if any. */
int list_shapes(job *jobs, const invocation *v);

void job_request(request *r, const job *j, const invocation *v);

/* How long to time each thing: --milliseconds, or else the default. */
double seconds_wanted(const invocation *v, int default_milliseconds);

/* The options that list_jobs reads. */
// clang-format off
#define SHAPE_OPTIONS \
    {"rows", "A..B", "double the shape's first length from A up to B"}, \
    {"columns", "A..B", "the same for its last length"}, \
    {"shapes", "FILE.csv", "a shape on each line"}
#define JOB_OPTIONS \
    {"case", "NAME", "only the standard case of this name"}, \
    SHAPE_OPTIONS, \
    {"cold", "", "rotate through several times the last-level cache"}, \
    {"warm", "", "reuse one set of buffers"}
// clang-format on

#endif
