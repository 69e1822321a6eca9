/* The library's errors as exceptions. */
#ifndef PYTHON_BINDING_ERRORS_H
#define PYTHON_BINDING_ERRORS_H

#include <Python.h>
#include <stdbool.h>

#include "tilekey/core.h"

/* Sets the exception that suits the error, and returns false. */
static inline bool raise_error(const tk_error *error)
{
    PyErr_SetString(error->status == TK_ERROR_DTYPE    ? PyExc_TypeError
                    : error->status == TK_ERROR_INDEX  ? PyExc_IndexError
                    : error->status == TK_ERROR_MEMORY ? PyExc_MemoryError
                                                       : PyExc_ValueError,
                    error->message);
    return false;
}

#endif
