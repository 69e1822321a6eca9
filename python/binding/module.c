/* tilekey._core. _core.pyi describes it. */
#include "call.h"
#include "errors.h"
#include "operator_type.h"
#include "options.h"
#include "program_study.h"
#include "recording.h"
#include "study.h"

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

static PyObject *layout(PyObject *module, PyObject *number)
{
    (void)module;
    const tk_layout_info *info = tk_layout_about((int32_t)PyLong_AsLong(number));
    if (!info)
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    return Py_BuildValue("siiiNNsi", info->name, info->block_length, info->ggml_type,
                         info->ggml_bytes, PyBool_FromLong(info->from_floats),
                         PyBool_FromLong(info->from_ggml), tk_dtype_about(info->x_dtype)->name,
                         info->x_block_size);
}

static PyObject *packed_bytes(PyObject *module, PyObject *args)
{
    (void)module;
    int number;
    long long n, k;
    if (!PyArg_ParseTuple(args, "iLL", &number, &n, &k))
        return NULL;
    int64_t bytes;
    tk_error error;
    const tk_packing packing = {number, .n = tk_integer(n), .k = tk_integer(k)};
    return tk_packed_bytes(&packing, &bytes, &error) == TK_OK || raise_error(&error)
               ? PyLong_FromLongLong(bytes)
               : NULL;
}

static PyObject *default_threads(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    follow_torch();
    return PyLong_FromLong(tk_default_threads());
}

static PyMethodDef methods[] = {
    {"isas", isas, METH_NOARGS, NULL},
    {"layout", layout, METH_O, NULL},
    {"packed_bytes", packed_bytes, METH_VARARGS, NULL},
    {"splits", splits, METH_O, NULL},
    {"default_threads", default_threads, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilekey._core", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void)
{
    studied = PyErr_NewException("tilekey._core.Studied", PyExc_BaseException, NULL);
    PyObject *module =
        studied && arrays_start() && calls_start() ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddFunctions(module, program_studies) < 0 ||
                   PyModule_AddType(module, &operator_type) < 0 ||
                   PyModule_AddType(module, &recording_type) < 0 ||
                   PyModule_AddObjectRef(module, "recording", recording_variable) < 0 ||
                   PyModule_AddObjectRef(module, "Studied", studied) < 0 ||
                   PyModule_AddObjectRef(module, "options", options_variable) < 0 ||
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
