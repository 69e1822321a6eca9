/* A recipe is a call without its data, and can be written as a line of text:
 *
 *     quant_update_scatter var=int8:2x9x4 indices=int32:2:0,7 updates=f32:2x1x4 ... axis=1
 *
 * A short list of indices has its values after its shape. All other data follows from the tensor's
 * name and shape, alike on every machine. */
#ifndef TESTS_HARNESS_RECIPE_H
#define TESTS_HARNESS_RECIPE_H

#include <stdio.h>

#include "tests/harness/example.h"

enum { MAX_LISTED = 32 };

typedef struct recipe {
    const tk_operator *op;
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES]; /* with the attributes alone */
    tk_tensor tensors[TK_MAX_TENSORS];                 /* an absent one has TK_NO_DTYPE */
    int listed[TK_MAX_TENSORS];
    int64_t values[TK_MAX_TENSORS][MAX_LISTED];
} recipe;

void parse_recipe(recipe *r, const char *line);
void print_recipe(FILE *file, const recipe *r);
void recipe_of_example(recipe *r, const example *e);

/* Makes the call, and returns whether the library accepts it, which it finds out without running
 * it. The data is the same in every layout, except where an input gets a stride of zero. */
bool cook(example *e, const recipe *r, layout how);

/* A hash of every element of the tensors that the call writes. */
uint64_t digest_outputs(const example *e);

/* How many packs a tensor has, and where one is. */
int64_t pack_count(const tk_tensor *t);
unsigned char *pack_at(const tk_tensor *t, int64_t number);

#endif
