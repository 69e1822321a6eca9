/* A recording's calls on some number of cores: modelled, timed or tuned. */
#ifndef PYTHON_BINDING_PROGRAM_STUDY_H
#define PYTHON_BINDING_PROGRAM_STUDY_H

#include <Python.h>

extern PyMethodDef program_studies[];

#endif
