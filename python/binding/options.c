#include "options.h"

PyObject *options_variable;
static PyObject *torch_name;

bool options_start(void)
{
    options_variable = PyContextVar_New("tilekey.options", NULL);
    torch_name = options_variable ? PyUnicode_InternFromString("torch") : NULL;
    return torch_name;
}

/* PyTorch tells OpenMP its thread count in each thread the first time that it is asked there. The
 * two libraries share that runtime, so asking is all it takes to follow torch.set_num_threads. */
void follow_torch(void)
{
    static _Thread_local bool asked;
    PyObject *torch = asked ? NULL : PyDict_GetItem(PyImport_GetModuleDict(), torch_name);
    if (!torch)
        return;
    PyObject *count = PyObject_CallMethod(torch, "get_num_threads", NULL);
    asked = count != NULL;
    Py_XDECREF(count);
    PyErr_Clear();
}

/* A name that the library does not know stays as it is, and planning then refuses it. */
bool read_options(signature *s)
{
    tk_options *o = &s->options;
    o->size = sizeof *o;
    follow_torch();
    s->default_threads = tk_default_threads();
    PyObject *options;
    if (PyContextVar_Get(options_variable, NULL, &options) < 0)
        return false;
    if (!options)
        return true;
    Py_DECREF(options); /* the variable keeps it */
    if (!PyArg_ParseTuple(options, "izziLLL", &o->threads, &o->isa, &o->split, &o->blocks,
                          &o->tile_bytes, &o->streaming, &o->schedule))
        return false;
    for (int i = 0; o->isa && tk_isa_at(i); i++)
        if (strcmp(o->isa, tk_isa_at(i)) == 0)
            o->isa = tk_isa_at(i);
    for (int i = 0; o->split && tk_operator_split(s->op, i); i++)
        if (strcmp(o->split, tk_operator_split(s->op, i)->name) == 0)
            o->split = tk_operator_split(s->op, i)->name;
    return true;
}
