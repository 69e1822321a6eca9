/* Walking the sequences of an operator that keeps a slot of state for each. */
#ifndef KERNELS_SHARED_RECURRENCE_H
#define KERNELS_SHARED_RECURRENCE_H

#include "kernels/kernel.h"
#include "tiling/shared/recurrence.h"

typedef struct slot_run {
    int64_t next; /* the sequence after this one */
    range tokens;
    char *state;
    bool fresh; /* its state counts as zeros */
} slot_run;

/* Moves on to the next sequence that has tokens, from a slot_run of zeros at first. */
bool tk_next_slot_run(const call *c, const recurrence *r, slot_run *s);

tk_status tk_check_recurrence(const call *c, const recurrence *r, tk_error *error);

#endif
