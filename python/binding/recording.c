#include "recording.h"

#include "call.h"

typedef struct recording {
    PyObject base;
    PyObject *calls;  /* a bytearray of tk_listed_call */
    PyObject *plans;  /* a dict from a signature's bytes to its plan's, so that layers share one */
    PyObject *arrays; /* a list, which keeps their memory alive */
    size_t workspace_bytes;
} recording;

PyObject *recording_variable;

/* Python's allocator aligns the data of a bytes object well enough for a plan. */
static const tk_plan *keep_plan(recording *r, const signature *s, const tk_plan *plan)
{
    PyObject *key = PyBytes_FromStringAndSize((const char *)s, (Py_ssize_t)signature_bytes(s));
    PyObject *copy = key ? PyBytes_FromStringAndSize((const char *)plan, sizeof *plan) : NULL;
    PyObject *kept = copy ? PyDict_SetDefault(r->plans, key, copy) : NULL;
    Py_XDECREF(key);
    Py_XDECREF(copy);
    return kept ? (const tk_plan *)PyBytes_AS_STRING(kept) : NULL;
}

bool record_call(PyObject *object, const signature *s, const tk_plan *plan, void *const *buffers,
                 PyObject *const *arrays)
{
    recording *r = (recording *)object;
    tk_listed_call listed = {keep_plan(r, s, plan)};
    memcpy(listed.buffers, buffers, sizeof listed.buffers);
    for (int i = 0; listed.plan && i < s->tensor_count; i++)
        if (arrays[i] && PyList_Append(r->arrays, arrays[i]) < 0)
            return false;
    const Py_ssize_t size = PyByteArray_GET_SIZE(r->calls);
    if (!listed.plan || PyByteArray_Resize(r->calls, size + (Py_ssize_t)sizeof listed) < 0)
        return false;
    memcpy(PyByteArray_AS_STRING(r->calls) + size, &listed, sizeof listed);
    const size_t bytes = tk_plan_workspace(listed.plan);
    r->workspace_bytes = bytes > r->workspace_bytes ? bytes : r->workspace_bytes;
    return true;
}

static Py_ssize_t length(PyObject *object)
{
    return PyByteArray_GET_SIZE(((recording *)object)->calls) / (Py_ssize_t)sizeof(tk_listed_call);
}

static PyObject *run(PyObject *object, PyObject *unused)
{
    (void)unused;
    const recording *r = (const recording *)object;
    PyObject *open;
    if (PyContextVar_Get(recording_variable, NULL, &open) < 0)
        return NULL;
    Py_XDECREF(open);
    if (open)
        return PyErr_Format(PyExc_RuntimeError,
                            "a recording cannot be run while one is being made");
    Py_buffer calls; /* no other thread can resize them while this is held */
    if (PyObject_GetBuffer(r->calls, &calls, PyBUF_SIMPLE) < 0)
        return NULL;
    follow_torch();
    const workspace w = borrow_workspace(r->workspace_bytes);
    if (!w.memory) {
        PyBuffer_Release(&calls);
        return PyErr_NoMemory();
    }
    tk_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const tk_status status = tk_run_list(calls.buf, (size_t)calls.len / sizeof(tk_listed_call),
                                         w.memory, w.bytes, &error);
    PyEval_RestoreThread(thread);
    return_workspace(w);
    PyBuffer_Release(&calls);
    return status == TK_OK || raise_error(&error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)args, (void)keywords;
    recording *r = (recording *)type->tp_alloc(type, 0);
    if (!r)
        return NULL;
    r->calls = PyByteArray_FromStringAndSize(NULL, 0);
    r->plans = PyDict_New();
    r->arrays = PyList_New(0);
    if (!r->calls || !r->plans || !r->arrays)
        Py_CLEAR(r);
    return (PyObject *)r;
}

static void destroy(PyObject *object)
{
    recording *r = (recording *)object;
    Py_XDECREF(r->calls);
    Py_XDECREF(r->plans);
    Py_XDECREF(r->arrays);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {
    {"run", run, METH_NOARGS, "Run the calls again, on whatever their arrays hold now."},
    {0},
};

PyTypeObject recording_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tilekey.Recording",
    .tp_doc = "The calls that were made within `record`.",
    .tp_basicsize = sizeof(recording),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = destroy,
    .tp_methods = methods,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = length},
};
