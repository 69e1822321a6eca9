/* A fuzzer's bytes as a call: one from the corpus, and then a list of edits to it. */
#ifndef TESTS_FUZZ_EDITS_H
#define TESTS_FUZZ_EDITS_H

#include "tests/harness/recipe.h"

typedef struct draft {
    recipe recipe; /* its argument struct points at its tensors, which may be anything */
    tk_options options;
    uint64_t seed, data_mask; /* the data is random bits under this mask */
} draft;

void draft_from_bytes(draft *d, const uint8_t *bytes, size_t size);
void print_draft(const draft *d);

#endif
