#include "recording.h"

#include "errors.h"
#include "options.h"

typedef struct recording {
    PyObject base;
    tk_program *program;
    PyObject *arrays; /* a list, which keeps their memory alive */
    PyObject *token;  /* of the context variable, inside the `with` */
    bool deferred, running;
} recording;

PyObject *recording_variable;

static bool is_idle(const recording *r)
{
    if (r->running)
        PyErr_SetString(PyExc_RuntimeError, "the recording is running on another thread");
    return !r->running;
}

static bool none_is_open(const char *complaint)
{
    PyObject *open;
    if (PyContextVar_Get(recording_variable, NULL, &open) < 0)
        return false;
    Py_XDECREF(open);
    if (open)
        PyErr_SetString(PyExc_RuntimeError, complaint);
    return !open;
}

bool is_deferred(PyObject *object)
{
    return ((recording *)object)->deferred;
}

bool record_call(PyObject *object, const signature *s, void *const *buffers,
                 PyObject *const *arrays)
{
    recording *r = (recording *)object;
    signature bound;
    memcpy(&bound, s, signature_bytes(s));
    for (int i = 0; i < s->tensor_count; i++) {
        bound.tensors[i].data = buffers[i];
        if (arrays[i] && PyList_Append(r->arrays, arrays[i]) < 0)
            return false;
    }
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    link_arguments(args, &bound);
    tk_error error;
    return is_idle(r) && (tk_program_add(r->program, s->op, args, &s->options, &error) == TK_OK ||
                          raise_error(&error));
}

tk_program *borrow_program(PyObject *object)
{
    recording *r = (recording *)object;
    follow_torch();
    if (!none_is_open("a recording cannot be run while one is being made") || !is_idle(r))
        return NULL;
    r->running = true;
    return r->program;
}

void return_program(PyObject *object)
{
    ((recording *)object)->running = false;
}

static PyObject *run_program(tk_program *program)
{
    const workspace w = borrow_workspace(tk_program_workspace(program));
    if (!w.memory)
        return PyErr_NoMemory();
    tk_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const tk_status status = tk_program_run(program, w.memory, w.bytes, &error);
    PyEval_RestoreThread(thread);
    return_workspace(w);
    return status == TK_OK || raise_error(&error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run(PyObject *object, PyObject *unused)
{
    (void)unused;
    tk_program *program = borrow_program(object);
    if (!program)
        return NULL;
    PyObject *result = run_program(program);
    return_program(object);
    return result;
}

/* These two are in C so that no interrupt can come between opening and the `with` block. */
static PyObject *enter(PyObject *object, PyObject *unused)
{
    (void)unused;
    recording *r = (recording *)object;
    if (r->token)
        return PyErr_Format(PyExc_RuntimeError, "a recording is being made already");
    if (!none_is_open("a recording is being made already"))
        return NULL;
    r->token = PyContextVar_Set(recording_variable, object);
    return r->token ? Py_NewRef(object) : NULL;
}

static PyObject *leave(PyObject *object, PyObject *exception)
{
    (void)exception;
    recording *r = (recording *)object;
    const bool failed = r->token && PyContextVar_Reset(recording_variable, r->token) < 0;
    Py_CLEAR(r->token);
    return failed ? NULL : Py_NewRef(Py_None);
}

static tk_program_totals totals_of(PyObject *object)
{
    tk_program_totals totals;
    tk_program_summary(((recording *)object)->program, &totals);
    return totals;
}

static Py_ssize_t length(PyObject *object)
{
    return (Py_ssize_t)totals_of(object).calls;
}

static PyObject *summary(PyObject *object, PyObject *unused)
{
    (void)unused;
    const tk_program_totals t = totals_of(object);
    return Py_BuildValue("{sL sL sL sL sL sL sd sd}", "calls", (long long)t.calls, "steps",
                         (long long)t.steps, "checks", (long long)t.checks, "barriers",
                         (long long)t.barriers, "lone_phases", (long long)t.lone_phases, "workers",
                         (long long)t.workers, "modelled_seconds", 1e-9 * t.nanoseconds,
                         "serial_share", t.calls ? t.serial_nanoseconds / t.nanoseconds : 0);
}

static PyObject *steps(PyObject *object, PyObject *unused)
{
    (void)unused;
    PyObject *records = PyList_New(0);
    tk_step s;
    for (int64_t i = 0; records && tk_program_step(((recording *)object)->program, i, &s); i++) {
        PyObject *record =
            Py_BuildValue("{sL sL ss ss si sO sO sd}", "phase", (long long)s.phase, "call",
                          (long long)s.call, "operator", s.op->name, "split", tk_plan_split(s.plan),
                          "blocks", s.blocks, "repeated", s.blocks ? Py_False : Py_True, "checked",
                          s.checked ? Py_True : Py_False, "modelled_seconds", 1e-9 * s.nanoseconds);
        if (!record || PyList_Append(records, record) < 0)
            Py_CLEAR(records);
        Py_XDECREF(record);
    }
    return records;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    int runs;
    recording *r = PyArg_ParseTuple(args, "p", &runs) ? (recording *)type->tp_alloc(type, 0) : NULL;
    if (!r)
        return NULL;
    r->deferred = !runs;
    r->program = tk_program_new();
    r->arrays = r->program ? PyList_New(0) : PyErr_NoMemory();
    if (!r->arrays)
        Py_CLEAR(r);
    return (PyObject *)r;
}

static void destroy(PyObject *object)
{
    recording *r = (recording *)object;
    tk_program_free(r->program);
    Py_XDECREF(r->arrays);
    Py_XDECREF(r->token);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {
    {"run", run, METH_NOARGS, "Run the calls again, on whatever their arrays hold now."},
    {"steps", steps, METH_NOARGS, "Return a record of what each call does in each phase."},
    {"summary", summary, METH_NOARGS, "Return the counts of barriers and checks, and the like."},
    {"__enter__", enter, METH_NOARGS, NULL},
    {"__exit__", leave, METH_VARARGS, NULL},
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
