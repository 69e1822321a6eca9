/* An example is one call of an operator, with each of its tensors between guard pages. */
#ifndef TESTS_HARNESS_EXAMPLE_H
#define TESTS_HARNESS_EXAMPLE_H

#include "tests/harness/guarded.h"
#include "tilekey/tilekey.h"

typedef struct example {
    const tk_operator *op;
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    tk_tensor tensors[TK_MAX_TENSORS];
    guarded memory[TK_MAX_TENSORS];
    layout layout; /* of the tensors that are added next */
} example;

/* Releases what the example held, and returns its argument struct, empty but for its size. */
void *example_start(example *e, const char *op, layout how);
void example_free(example *e);

/* Adds a tensor, full of random bytes, or replaces the one of that name. */
tk_tensor *example_add(example *e, const char *name, tk_dtype dtype, int rank,
                       const int64_t *shape);

/* Adds an output of the shape that the library infers; TK_NO_DTYPE takes the default dtype. */
tk_tensor *example_add_output(example *e, const char *name, tk_dtype dtype);

/* Sets a flag or a choice, or a number, by its name. */
void example_set(example *e, const char *name, int32_t value);
void example_set_number(example *e, const char *name, tk_scalar value);

#define SHAPE(...)                                                                     \
    (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]) \
    {                                                                                  \
        __VA_ARGS__                                                                    \
    }
#define VALUES(...)                                                                 \
    (int)(sizeof((const double[]){__VA_ARGS__}) / sizeof(double)), (const double[]) \
    {                                                                               \
        __VA_ARGS__                                                                 \
    }

/* Sets all the elements, repeating the values if there are too few. Returns the tensor. */
tk_tensor *set_values(tk_tensor *t, int count, const double *values);

/* The tensor starts with these values, signs of zero included; or with these bit patterns. */
void assert_values(const tk_tensor *t, int count, const double *values);
void assert_bits(const tk_tensor *t, int count, const int64_t *bits);
#define BITS SHAPE

void example_buffers(const example *e, void **buffers);
void print_example(const example *e);

/* All the memory of an example that a call may write, end to end. */
typedef struct snapshot {
    char *bytes;
    size_t size;
} snapshot;

/* Fills an empty snapshot or one of the same example. */
void take_snapshot(snapshot *s, const example *e);
void restore_snapshot(const example *e, const snapshot *s);

/* The call fails with this status and a sentence that has these words, and writes nothing. */
void assert_refused(const example *e, const tk_options *options, tk_status status,
                    const char *words);

#endif
