/* One call of an operator: arrays in, outputs made, planned, bound and run. */
#ifndef PYTHON_BINDING_CALL_H
#define PYTHON_BINDING_CALL_H

#include "arrays.h"
#include "settings.h"

typedef struct arguments {
    settings settings;

    /* In the order of the descriptor. NULL is an absent tensor, and Ellipsis an output to make. */
    PyObject *arrays[TK_MAX_TENSORS];
    PyObject *allocate; /* NULL, or a function in place of _arrays.allocate */
    bool numpy_outputs; /* whatever kind of array the inputs are; bf16 is then held as its bits */
    bool keep_order;    /* a new matrix is column-major if the first tensor is such a one */
} arguments;

/* Returns a tuple of the tensors that have a bit in `outputs`, with None for those that the call
 * does not have. */
PyObject *call_operator(const arguments *a, int tensor_count, uint32_t outputs);

/* The context variable that holds the caller's options. */
extern PyObject *options_variable;

/* Makes the calling thread take PyTorch's number of threads, if PyTorch is loaded. */
void follow_torch(void);

/* Sets the exception that suits the error, and returns false. */
bool raise_error(const tk_error *error);

bool calls_start(void);

#endif
