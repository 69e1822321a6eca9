/* Python's arrays as tilekey's tensors, without a copy. */
#ifndef PYTHON_BINDING_ARRAYS_H
#define PYTHON_BINDING_ARRAYS_H

#include <Python.h>
#include <stdbool.h>

#include "tilekey/tilekey.h"

extern PyObject *array_helpers; /* the module tilekey._arrays */

/* These return false with an exception set. */
bool arrays_start(void);

/* Fills a zeroed tensor. *keep may get a reference that must outlive the tensor's use. */
bool view_array(tk_tensor *t, PyObject **keep, PyObject *array, const tk_operator *op,
                const tk_tensor_info *info);

/* Makes a backward pass fail if it needs what an array of the caller's held before. */
bool note_written(PyObject *array);

bool is_numpy(PyObject *array);

/* A new NumPy array; or NULL, without an exception, if NumPy alone has no such dtype. */
PyObject *new_numpy(tk_dtype dtype, int rank, const int64_t *shape);

/* The first `count` elements of a contiguous NumPy array of rank 1. */
PyObject *numpy_prefix(PyObject *array, int64_t count);

#endif
