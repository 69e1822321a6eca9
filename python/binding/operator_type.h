/* tilekey._core.Operator: an operator that takes its descriptor's names as keywords. */
#ifndef PYTHON_BINDING_OPERATOR_TYPE_H
#define PYTHON_BINDING_OPERATOR_TYPE_H

#include <Python.h>

#include "tilekey/tilekey.h"

extern PyTypeObject operator_type;

/* NULL with an exception set if there is none. */
const tk_operator *operator_named(PyObject *name);

/* Adds to a list of strings, or on failure makes it NULL. */
void append_name(PyObject **list, const char *name);

#endif
