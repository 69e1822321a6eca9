/* Random sequences, for the operators that keep a slot of state for each. */
#ifndef TESTS_HARNESS_SEQUENCES_H
#define TESTS_HARNESS_SEQUENCES_H

#include "tests/harness/harness.h"

/* Adds some of lengths, slots and past_lengths. Returns the tokens. Slots may repeat. */
static inline int64_t add_sequences(example *e, int64_t slots, int64_t longest)
{
    const bool uneven = !one_in(4), placed = one_in(2), started = one_in(2);
    const int64_t sequences =
        uneven || placed || started ? random_between(1, slots + placed) : slots;
    if (placed)
        add_indices_below(e, "slots", slots, SHAPE(sequences));
    if (started)
        add_indices_below(e, "past_lengths", 2, SHAPE(sequences));
    if (!uneven)
        return sequences * random_between(1, longest);
    const tk_tensor *lengths = add_indices_below(e, "lengths", longest + 1, SHAPE(sequences));
    int64_t tokens = 0;
    for (int64_t i = 0; i < sequences; i++)
        tokens += get_integer(lengths, i);
    return tokens;
}

#endif
