/* The harness: one answer from every target, split and block count, and it is the reference's. */
#ifndef TESTS_HARNESS_HARNESS_H
#define TESTS_HARNESS_HARNESS_H

#include <math.h>

#include "tests/harness/cmocka.h"
#include "tests/harness/example.h"
#include "tests/harness/random.h"
#include "tests/harness/targets.h"
#include "tests/reference/reference.h"

/* Runs the example on every target, with every split that applies and several block counts, and
 * compares every byte of the outputs' pages with what the reference leaves. Inputs are read-only
 * meanwhile. Once for each split, each block runs alone, and no two may write the same byte.
 * Afterwards the outputs hold the result. */
void check_example(example *e);

/* The same with one split, planned for this many cores, and each block run alone. */
void check_on_cores(example *e, const char *split_name, int cores);

/* Builds a random example whose plan has this key, or returns false if no call can have it. */
typedef bool example_maker(example *e, uint64_t key);

/* Checks `rounds` examples for each key of a cover: see key_cover.h. Fails unless that reaches
 * every kernel of every target, and every split. */
void check_every_key(const char *op, example_maker *make, int rounds);

/* Adds int32 or int64 indices, at random below a limit. */
tk_tensor *add_indices_below(example *e, const char *name, int64_t limit, int rank,
                             const int64_t *shape);

/* The value of a field of an operator's key. */
int key_field(const char *op, const char *field, uint64_t key);

/* Plans an example that must be valid, on the best target. */
tk_plan plan_example(const example *e, tk_options options);

#endif
