/* tilekey._core.Recording: a program, and the arrays that it is bound to. */
#ifndef PYTHON_BINDING_RECORDING_H
#define PYTHON_BINDING_RECORDING_H

#include <Python.h>
#include <stdbool.h>

#include "reuse.h"

extern PyTypeObject recording_type;

/* The context variable that diverts calls: to a recording, or to a study (see study.h). */
extern PyObject *recording_variable;

/* Whether its calls do not run as they are recorded. */
bool is_deferred(PyObject *recording);

/* For running it, or others on its arrays, without the GIL. NULL with an exception set. */
tk_program *borrow_program(PyObject *recording);
void return_program(PyObject *recording);

/* Returns false with an exception set. */
bool record_call(PyObject *recording, const signature *s, void *const *buffers,
                 PyObject *const *arrays);

#endif
