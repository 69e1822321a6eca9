/* tests/corpus.txt: calls that reach every kernel, each after the digest of its outputs. */
#ifndef TESTS_HARNESS_CORPUS_H
#define TESTS_HARNESS_CORPUS_H

#include "tests/harness/recipe.h"

typedef struct corpus_entry {
    uint64_t digest;
    recipe recipe;
} corpus_entry;

int corpus_size(void);
const corpus_entry *corpus_at(int index);

/* Makes a call of the corpus: with any strides if `strided` and the operator takes them. */
void cook_from_corpus(example *e, int index, bool strided);

#endif
