/* Python's arrays as tilekey's tensors, without a copy. */
#ifndef PYTHON_BINDING_ARRAYS_H
#define PYTHON_BINDING_ARRAYS_H

#include <Python.h>
#include <stdbool.h>

#include "tilekey/tilekey.h"

/* These return false with an exception set. */
bool arrays_start(void);

/* Fills a zeroed tensor. *keep may get a reference that must outlive the tensor's use. */
bool view_array(tk_tensor *t, PyObject **keep, PyObject *array, const tk_operator *op,
                const tk_tensor_info *info);

#endif
