/* A call's arguments that are not arrays: its attributes, and the dtypes that it names. */
#ifndef PYTHON_BINDING_SETTINGS_H
#define PYTHON_BINDING_SETTINGS_H

#include <Python.h>
#include <stdbool.h>

#include "tilekey/tilekey.h"

typedef struct settings {
    const tk_operator *op;
    _Alignas(
        8) unsigned char attributes[TK_MAX_ARGS_BYTES]; /* the argument struct, without tensors */
    tk_dtype dtypes[TK_MAX_TENSORS]; /* what an array holds, or an output is to be */
    const char *number_from_array;   /* the name of such an attribute, or NULL */
} settings;

void settings_start(settings *s, const tk_operator *op);

/* These return false with an exception set. */
bool set_attribute(settings *s, const tk_attribute_info *info, PyObject *value);
bool set_dtype(settings *s, int tensor, PyObject *value);

#endif
