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

bool calls_start(void);

#endif
