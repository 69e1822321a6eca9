/* How a call is to run: by tk.options, and by PyTorch's number of threads. */
#ifndef PYTHON_BINDING_OPTIONS_H
#define PYTHON_BINDING_OPTIONS_H

#include <Python.h>
#include <stdbool.h>

#include "reuse.h"

/* The context variable that holds the caller's options. */
extern PyObject *options_variable;

/* Makes the calling thread take PyTorch's number of threads, if PyTorch is loaded. */
void follow_torch(void);

/* These return false with an exception set. */
bool options_start(void);
bool read_options(signature *s);

#endif
