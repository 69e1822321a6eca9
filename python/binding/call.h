/* One call of any operator, made from its descriptor. */
#ifndef PYTHON_BINDING_CALL_H
#define PYTHON_BINDING_CALL_H

#include "arrays.h"

/* See _core.pyi. Returns the tuple of arrays, or NULL with an exception set. */
PyObject *call_operator(const tk_operator *op, PyObject *arrays, PyObject *attributes,
                        PyObject *options, PyObject *allocate);

#endif
