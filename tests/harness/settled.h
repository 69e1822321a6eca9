/* Calls of the corpus whose result is known, so that a test can repeat them in strange conditions
 * and compare. Nothing here computes with floats once the call is settled. */
#ifndef TESTS_HARNESS_SETTLED_H
#define TESTS_HARNESS_SETTLED_H

#include "tests/harness/corpus.h"

typedef struct settled {
    example example;
    snapshot before, expected, got;
} settled;

/* Makes the corpus's call, with any strides if `strided`, and runs it on one thread. */
void settle(settled *s, int index, bool strided);
void settled_free(settled *s);

/* Puts the outputs back as they were before any call. */
void unsettle(const settled *s);

bool outputs_are(settled *s, const snapshot *wanted);

#endif
