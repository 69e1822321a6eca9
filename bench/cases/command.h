/* The subcommands, and the command line as they receive it. */
#ifndef BENCH_CASES_COMMAND_H
#define BENCH_CASES_COMMAND_H

#include "bench/cases/request.h"

/* An option of a subcommand's own, which hides any setting of that name. `value` is "" for a flag.
 * Lists end with a NULL name. */
typedef struct own_option {
    const char *name, *value, *help;
} own_option;

typedef struct invocation {
    const tk_operator *op; /* NULL if none was named */
    bool json;
    bool describes_call; /* some setting changes what is computed */
    int count;
    struct {
        text name;
        const char *value; /* "" for a flag */
        bool own;
    } given[64];
} invocation;

typedef struct command {
    const char *name, *summary, *example;
    enum { NO_OPERATOR, MAYBE_OPERATOR, ONE_OPERATOR } takes;
    const own_option *options;
    void (*run)(const invocation *v);
} command;

extern const command info_command, explain_command, run_command, bench_command, sweep_command,
    tune_command, calibrate_command;

/* Reads the arguments after the subcommand's name. Exits after --help. */
void parse_invocation(invocation *v, const command *c, int argc, char **argv);

/* The value of one of the subcommand's own options, or NULL if it was not given. */
const char *own_value(const invocation *v, const char *name);

/* Applies all the other options to a request. */
void apply_settings(request *r, const invocation *v);

#endif
