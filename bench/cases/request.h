/* A call as the user describes it: settings by name, which follow from the operator's descriptor.
 */
#ifndef BENCH_CASES_REQUEST_H
#define BENCH_CASES_REQUEST_H

#include <limits.h>

#include "bench/base/text.h"

typedef struct request {
    const tk_operator *op;

    /* For each input: "", a file's path, or "DTYPE:SHAPE[:FILL]" for made-up data. */
    char sources[TK_MAX_TENSORS][PATH_MAX];

    /* For an output, the dtype to give it; for an input, the dtype that its bits have. */
    tk_dtype dtypes[TK_MAX_TENSORS];
    bool transposed[TK_MAX_TENSORS]; /* its last two dimensions change places in memory */
    bool wanted[TK_MAX_TENSORS];     /* an optional output is asked for */

    tk_dtype dtype; /* --dtype, for no tensor in particular */
    bool has_shape;
    tk_tensor shape; /* --shape */
    bool in_place;   /* the first output is the first input */

    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES]; /* with the attributes alone */
    tk_options options;          /* its names are the library's own, or else the caller's */
    const struct target *target; /* one that the CPU need not run, to be planned for; or NULL */
} request;

/* One setting, as --help shows it. */
typedef struct setting {
    text name;
    text value; /* "" for a flag */
    text help;
    bool of_the_call; /* it changes what is computed, and not just how */
} setting;

extern const tk_choice schedule_choices[];

void request_start(request *r, const tk_operator *op);

/* Describes setting number `index` of an operator, which may be NULL. False past the last. */
bool describe_setting(const tk_operator *op, int index, setting *s);

/* `value` is NULL for a flag, and must outlive the request if it names a target or a split. */
void request_set(request *r, const char *name, const char *value);

/* Settings of the call as "name=value flag ...". */
void request_set_all(request *r, const char *settings);

/* Gives an input this source, unless it has one. */
__attribute__((format(printf, 3, 4))) void request_default(request *r, const char *tensor,
                                                           const char *format, ...);

/* Exits unless this build has it. */
const struct target *built_target(const char *name);

/* The index of the operator's tensor with this name, or -1. */
int tensor_named(const tk_operator *op, const char *name);

#endif
