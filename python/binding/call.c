#include "call.h"

#include "reuse.h"

typedef struct pending {
    signature s;
    void *buffers[TK_MAX_TENSORS];
    PyObject *keep[TK_MAX_TENSORS];
    PyObject *arrays; /* the result, filled in as it goes */
} pending;

static bool raise_error(const tk_error *error)
{
    PyErr_SetString(error->status == TK_ERROR_DTYPE    ? PyExc_TypeError
                    : error->status == TK_ERROR_INDEX  ? PyExc_IndexError
                    : error->status == TK_ERROR_MEMORY ? PyExc_MemoryError
                                                       : PyExc_ValueError,
                    error->message);
    return false;
}

/* ---- Attributes and options ---- */

static bool read_choice(int32_t *field, const tk_operator *op, const tk_attribute_info *info,
                        PyObject *value)
{
    char names[128] = "";
    for (const tk_choice *c = info->choices; c->name; c++) {
        *field = c->value;
        if (PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, c->name) == 0)
            return true;
    }
    for (const tk_choice *c = info->choices; c->name; c++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", *names ? ", " : "",
                 c->name);
    PyErr_Format(PyExc_ValueError, "%s: %s is %R, but it must be one of: %s", op->name, info->name,
                 value, names);
    return false;
}

static bool read_number(tk_scalar *field, const tk_operator *op, const tk_attribute_info *info,
                        PyObject *value)
{
    *field = PyIndex_Check(value) ? tk_integer(PyLong_AsLongLong(value))
                                  : tk_real(PyFloat_AsDouble(value));
    if (!PyErr_Occurred())
        return true;
    PyObject *kind =
        PyErr_ExceptionMatches(PyExc_OverflowError) ? PyExc_ValueError : PyExc_TypeError;
    PyErr_Clear();
    PyErr_Format(kind, "%s: %s is %R, but it must be a float or an integer of 64 bits", op->name,
                 info->name, value);
    return false;
}

/* None leaves an attribute at its default. */
static bool read_attributes(signature *s, PyObject *values)
{
    memcpy(s->attributes, &s->op->args_bytes, sizeof(size_t));
    const tk_attribute_info *info;
    for (int i = 0; i < PyTuple_GET_SIZE(values) && (info = tk_operator_attribute(s->op, i)); i++) {
        PyObject *value = PyTuple_GET_ITEM(values, i);
        void *field = s->attributes + info->offset;
        const bool read = value == Py_None          ? true
                          : info->kind == TK_CHOICE ? read_choice(field, s->op, info, value)
                          : info->kind == TK_NUMBER
                              ? read_number(field, s->op, info, value)
                              : (*(int32_t *)field = PyObject_IsTrue(value)) >= 0;
        if (!read)
            return false;
    }
    return true;
}

/* A name that the library does not know stays as it is, and planning then refuses it. */
static bool read_options(signature *s, PyObject *options)
{
    tk_options *o = &s->options;
    o->size = sizeof *o;
    s->default_threads = tk_default_threads();
    if (options == Py_None)
        return true;
    if (!PyArg_ParseTuple(options, "izz", &o->threads, &o->isa, &o->split))
        return false;
    for (int i = 0; o->isa && tk_isa_at(i); i++)
        if (strcmp(o->isa, tk_isa_at(i)) == 0)
            o->isa = tk_isa_at(i);
    for (int i = 0; o->split && tk_operator_split(s->op, i); i++)
        if (strcmp(o->split, tk_operator_split(s->op, i)->name) == 0)
            o->split = tk_operator_split(s->op, i)->name;
    return true;
}

/* ---- Tensors ---- */

/* Arrays have no dtype for some of the library's, and hold their bits as unsigned integers. */
static bool reinterpret(tk_tensor *t, tk_dtype dtype, const tk_operator *op, const char *name)
{
    const tk_dtype_info *type = tk_dtype_about(dtype);
    if (t->dtype == dtype)
        return true;
    const bool as_bytes = type->bytes == 1 || type->elements > 1;
    if (as_bytes ? t->dtype != TK_UINT8 : t->dtype != TK_UINT16 || type->bytes != 2) {
        PyErr_Format(PyExc_TypeError,
                     "%s: %s is %s, but dtype says %s, which needs an array of that or of uint8",
                     op->name, name, tk_dtype_about(t->dtype)->name, type->name);
        return false;
    }
    t->dtype = dtype;
    if (type->elements == 1 || t->rank == 0)
        return true;

    const int last = t->rank - 1;
    bool whole = t->shape[last] % type->bytes == 0 &&
                 (type->bytes == 1 || !t->strided || t->shape[last] == 0 || t->strides[last] == 1);
    t->shape[last] = t->shape[last] / type->bytes * type->elements;
    for (int d = 0; d < last; d++) {
        whole &= !t->strided || t->shape[d] <= 1 || t->shape[last] == 0 ||
                 t->strides[d] % type->bytes == 0;
        t->strides[d] /= type->bytes;
    }
    if (!whole)
        PyErr_Format(
            PyExc_ValueError,
            "%s: the rows of %s, and the steps between them, must be whole %s blocks of %d bytes",
            op->name, name, type->name, type->bytes);
    return whole;
}

static bool take_array(pending *p, int i, PyObject *array, tk_dtype dtype)
{
    tk_tensor *t = &p->s.tensors[i];
    const tk_tensor_info *info = tk_operator_tensor(p->s.op, i);
    if (!view_array(t, &p->keep[i], array, p->s.op, info) ||
        (dtype && !reinterpret(t, dtype, p->s.op, info->name)))
        return false;
    p->buffers[i] = t->data;
    t->data = NULL;
    Py_INCREF(array);
    return PyTuple_SetItem(p->arrays, i, array) == 0;
}

static bool make_output(pending *p, int i, const tk_tensor *wanted, PyObject *allocate)
{
    const tk_dtype_info *type = tk_dtype_about(wanted->dtype);
    PyObject *shape = PyTuple_New(wanted->rank);
    for (int d = 0; shape && d < wanted->rank; d++)
        PyTuple_SET_ITEM(shape, d,
                         PyLong_FromLongLong(d == wanted->rank - 1 && type->elements > 1
                                                 ? wanted->shape[d] / type->elements * type->bytes
                                                 : wanted->shape[d]));
    PyObject *like = PyTuple_GET_ITEM(p->arrays, 0) == Py_None ? PyTuple_GET_ITEM(p->arrays, 1)
                                                               : PyTuple_GET_ITEM(p->arrays, 0);
    PyObject *array =
        shape ? PyObject_CallFunction(allocate, "OOs", like, shape, type->long_name) : NULL;
    const bool made = array && take_array(p, i, array, wanted->dtype);
    Py_XDECREF(shape);
    Py_XDECREF(array);
    if (made && wanted->rank > 0) /* planning refuses a length that is not whole packs */
        p->s.tensors[i].shape[wanted->rank - 1] = wanted->shape[wanted->rank - 1];
    return made;
}

static bool make_outputs(pending *p, uint32_t missing, const tk_dtype *dtypes, PyObject *allocate)
{
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    tk_tensor wanted[TK_MAX_TENSORS];
    uint32_t required;
    tk_error error;
    link_arguments(args, &p->s);
    if (tk_infer_outputs_as(p->s.op, args, dtypes, wanted, &required, &error) != TK_OK)
        return raise_error(&error);
    for (int i = 0; i < p->s.tensor_count; i++) {
        if (!(missing >> i & 1) || !wanted[i].dtype)
            continue;
        if (!make_output(p, i, &wanted[i], allocate))
            return false;
    }
    return true;
}

static bool read_arrays(pending *p, PyObject *arrays, PyObject *allocate)
{
    uint32_t missing = 0;
    tk_dtype dtypes[TK_MAX_TENSORS] = {TK_NO_DTYPE};
    for (int i = 0; i < p->s.tensor_count; i++) {
        PyObject *array = PyTuple_GET_ITEM(arrays, i);
        const tk_tensor_info *info = tk_operator_tensor(p->s.op, i);
        if (PyList_CheckExact(array) && PyList_GET_SIZE(array) == 3 &&
            PyList_GET_ITEM(array, 0) == Py_Ellipsis) {
            const char *name = PyUnicode_AsUTF8(PyList_GET_ITEM(array, 2));
            dtypes[i] = tk_dtype_named(name);
            array = PyList_GET_ITEM(array, 1);
            if (name && !dtypes[i])
                PyErr_Format(PyExc_TypeError, "%s: there is no dtype \"%s\" for %s", p->s.op->name,
                             name, info->name);
            if (!dtypes[i])
                return false;
        }
        if (array == Py_Ellipsis && info->role == TK_OUTPUT)
            missing |= 1U << i;
        else if (array != Py_None && !take_array(p, i, array, dtypes[i]))
            return false;
    }
    return !missing || make_outputs(p, missing, dtypes, allocate);
}

/* ---- Running ---- */

static bool run(const pending *p)
{
    tk_plan plan;
    tk_error error;
    if (recall_plan(&plan, &p->s, &error) != TK_OK)
        return raise_error(&error);
    const size_t bytes = tk_plan_workspace(&plan);
    const workspace w = borrow_workspace(bytes);
    if (!w.memory) {
        PyErr_Format(PyExc_MemoryError, "%s: could not allocate %zu bytes of workspace",
                     p->s.op->name, bytes);
        return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    tk_call call;
    const tk_status status = tk_bind(&call, &plan, p->buffers, w.memory, bytes, &error);
    if (status == TK_OK)
        tk_run(&call, NULL);
    PyEval_RestoreThread(thread);
    return_workspace(w);
    return status == TK_OK || raise_error(&error);
}

PyObject *call_operator(const tk_operator *op, PyObject *arrays, PyObject *attributes,
                        PyObject *options, PyObject *allocate)
{
    const int count = (int)PyTuple_GET_SIZE(arrays);
    if (!tk_operator_tensor(op, count - 1) || tk_operator_tensor(op, count))
        return PyErr_Format(PyExc_TypeError, "%s does not have %d tensors", op->name, count);
    pending p;
    memset(&p.s, 0, offsetof(signature, tensors) + (size_t)count * sizeof(tk_tensor));
    p.s.op = op;
    p.s.tensor_count = count;
    p.arrays = PyTuple_New(count);
    if (!p.arrays)
        return NULL;
    for (int i = 0; i < count; i++) {
        p.buffers[i] = p.keep[i] = NULL;
        Py_INCREF(Py_None);
        PyTuple_SET_ITEM(p.arrays, i, Py_None);
    }
    if (!(read_attributes(&p.s, attributes) && read_options(&p.s, options) &&
          read_arrays(&p, arrays, allocate) && run(&p)))
        Py_CLEAR(p.arrays);
    for (int i = 0; i < count; i++)
        Py_XDECREF(p.keep[i]);
    return p.arrays;
}
