/* The sequences of gated_delta and causal_conv. */
#ifndef TESTS_REFERENCE_RECURRENCE_H
#define TESTS_REFERENCE_RECURRENCE_H

#include "tests/reference/reference.h"

typedef struct reference_sequence {
    int64_t length, slot;
    bool fresh;
} reference_sequence;

static inline reference_sequence sequence_of(const tk_tensor *state, const tk_tensor *lengths,
                                             const tk_tensor *slots, const tk_tensor *past,
                                             int64_t tokens, int64_t i)
{
    const tk_tensor *counted = slots ? slots : past ? past : state;
    return (reference_sequence){lengths ? get_integer(lengths, i) : tokens / counted->shape[0],
                                slots ? get_integer(slots, i) : i,
                                past && get_integer(past, i) == 0};
}

#define SEQUENCE_OF(a, tokens, i) \
    sequence_of((a)->state, (a)->lengths, (a)->slots, (a)->past_lengths, tokens, i)

#endif
