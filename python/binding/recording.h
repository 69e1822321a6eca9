/* tilekey._core.Recording: calls that are kept, bound to their arrays, to be run again in one go.
 */
#ifndef PYTHON_BINDING_RECORDING_H
#define PYTHON_BINDING_RECORDING_H

#include <Python.h>
#include <stdbool.h>

#include "reuse.h"

extern PyTypeObject recording_type;

/* The context variable that diverts calls: to a recording, or to a study (see study.h). */
extern PyObject *recording_variable;

/* Returns false with an exception set. */
bool record_call(PyObject *recording, const signature *s, const tk_plan *plan, void *const *buffers,
                 PyObject *const *arrays);

#endif
