/* A request made real: its tensors and, if they are wanted, their data. */
#ifndef BENCH_CASES_INSTANCE_H
#define BENCH_CASES_INSTANCE_H

#include "bench/cases/request.h"
#include "lab/rotation.h"

typedef struct instance {
    const tk_operator *op;
    int tensor_count;
    tk_tensor tensors[TK_MAX_TENSORS]; /* an absent one has TK_NO_DTYPE */
    int replaced;                      /* the output that is tensor 0, or -1 */
    tk_tensor shape;                   /* see case_shape */
    const struct target *target;       /* the request's */
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
} instance;

/* Reads or makes up the inputs, and makes the outputs. The request is checked by planning before
 * any data is made. */
void instance_make(instance *in, const request *r, bool with_data);
void instance_free(instance *in);

void swap_last_dimensions(tk_tensor *t);

/* The shape that tells cases apart, as a tuning entry has it. */
const tk_tensor *case_shape(instance *in);

/* The bytes that its tensors take. */
int64_t instance_bytes(const instance *in);

tk_status instance_plan(instance *in, tk_plan *planned, const tk_options *options, tk_error *error);

/* Returns the split that ran, or exits with the library's sentence if binding fails. */
const char *instance_run(const instance *in, const tk_plan *planned, void *workspace);

/* It holds for as long as the instance stays where it is. */
timed_call instance_to_time(instance *in, const tk_options *options, bool cold);

/* The bytes a second that a plan takes memory to give all the cores. */
double modelled_bandwidth(const tk_plan *planned);

/* A key in a few characters: its base if it has one, or else its operator's own fields in hex. */
text key_text(const tk_operator *op, const tk_plan *planned);

#endif
