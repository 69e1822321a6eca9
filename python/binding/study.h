/* tk.explain and tk.sweep: a call is studied in place of being run. */
#ifndef PYTHON_BINDING_STUDY_H
#define PYTHON_BINDING_STUDY_H

#include <Python.h>
#include <stdbool.h>

#include "reuse.h"

/* tilekey._core.Studied, the exception that carries the findings out of the caller's function. */
extern PyObject *studied;

/* _core.pyi describes `request`. It always returns false, with `studied` set or else an error. */
bool study_call(PyObject *request, const signature *s, void *const *buffers);

/* Takes the reference to the item, which may be NULL. On failure the list becomes NULL. */
void append(PyObject **list, PyObject *item);

/* For a thread that has released the GIL. If so, an exception is set. */
bool interrupted(void);

#endif
