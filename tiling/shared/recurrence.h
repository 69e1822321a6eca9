/* The sequences of an operator that keeps a slot of state for each. */
#ifndef TILING_SHARED_RECURRENCE_H
#define TILING_SHARED_RECURRENCE_H

#include "tiling/planner/operator.h"
#include "tiling/shared/operand.h"

/* Such an operator has these tensors, in this order. */
enum { RECURRENT_STATE, RECURRENT_LENGTHS, RECURRENT_SLOTS, RECURRENT_PAST, RECURRENT_TENSORS };

// clang-format off
#define SEQUENCE_TENSORS(ARG) \
    {ARG(lengths, "[sequences]: the tokens of each (equal shares)"), INDEX_DTYPES, TK_INPUT, .optional = true}, \
    {ARG(slots, "[sequences]: the slot of each (0, 1, ...)"), INDEX_DTYPES, TK_INPUT, .optional = true}, \
    {ARG(past_lengths, "[sequences]: 0 starts from zeros"), INDEX_DTYPES, TK_INPUT, .optional = true}
// clang-format on

typedef struct recurrence {
    int64_t tokens, sequences, slots;
    int first; /* the state's place among the call's tensors */
    operand tensors[RECURRENT_TENSORS];
} recurrence;

/* `tensors` starts at the state, whose shape has been checked. */
tk_status tk_infer_recurrence(const view *tensors, int64_t tokens, tk_error *error);

/* It also takes the slots that no sequence has out of the footprint. */
recurrence tk_describe_recurrence(plan *p, const view *tensors, int first, int64_t tokens);

#endif
