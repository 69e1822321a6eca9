/* tilekey._core. _core.pyi describes it. */
#include "call.h"

static PyObject *options_variable, *allocate, *torch_name;

/* PyTorch tells OpenMP its thread count in each thread the first time that it is asked there. The
 * two libraries share that runtime, so asking is all it takes to follow torch.set_num_threads. */
static void follow_torch(void)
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

static const tk_operator *operator_named(PyObject *name)
{
    const char *text = PyUnicode_AsUTF8(name);
    const tk_operator *op = tk_operator_named(text);
    if (text && !op)
        PyErr_Format(PyExc_ValueError, "there is no operator %R", name);
    return op;
}

static PyObject *apply(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    (void)module;
    if (count < 3 || !PyTuple_Check(args[1]) || !PyTuple_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "apply takes a name and two tuples");
    const tk_operator *op = operator_named(args[0]);
    PyObject *options;
    if (!op || PyContextVar_Get(options_variable, Py_None, &options) < 0)
        return NULL;
    follow_torch();
    PyObject *arrays = call_operator(op, args[1], args[2], options, count > 3 ? args[3] : allocate);
    Py_DECREF(options);
    return arrays;
}

static void append_name(PyObject **list, const char *name)
{
    PyObject *item = *list ? PyUnicode_FromString(name) : NULL;
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *isas(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    PyObject *names = PyList_New(0);
    for (int i = 0; tk_isa_at(i); i++)
        append_name(&names, tk_isa_at(i));
    return names;
}

static PyObject *splits(PyObject *module, PyObject *name)
{
    (void)module;
    const tk_operator *op = operator_named(name);
    PyObject *names = op ? PyList_New(0) : NULL;
    for (int i = 0; op && tk_operator_split(op, i); i++)
        append_name(&names, tk_operator_split(op, i)->name);
    return names;
}

static PyObject *default_threads(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    follow_torch();
    return PyLong_FromLong(tk_default_threads());
}

static PyMethodDef methods[] = {
    {"apply", (PyCFunction)(void (*)(void))apply, METH_FASTCALL, NULL},
    {"isas", isas, METH_NOARGS, NULL},
    {"splits", splits, METH_O, NULL},
    {"default_threads", default_threads, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilekey._core", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *helpers = arrays_start() ? PyImport_ImportModule("tilekey._arrays") : NULL;
    allocate = helpers ? PyObject_GetAttrString(helpers, "allocate") : NULL;
    Py_XDECREF(helpers);
    options_variable = allocate ? PyContextVar_New("tilekey.options", NULL) : NULL;
    torch_name = options_variable ? PyUnicode_InternFromString("torch") : NULL;
    PyObject *module = torch_name ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "options", options_variable) < 0 ||
                   PyModule_AddStringConstant(module, "version", tk_version()) < 0 ||
                   PyModule_AddStringConstant(module, "cpu", tk_cpu_name()) < 0))
        Py_CLEAR(module);
    tk_error error;
    if (module && tk_tuning_status(&error) != TK_OK &&
        PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "going on without TILEKEY_TUNING: %s",
                         error.message) < 0)
        Py_CLEAR(module);
    return module;
}
