#include "operator_type.h"

#include "call.h"

enum { MAX_KEYWORDS = 32 };

typedef struct keyword {
    enum { ARRAY, ATTRIBUTE, DTYPE_OF_ARRAY, ALLOCATE, NUMPY_OUTPUTS, KEEP_ORDER } kind;
    int tensor;
    const tk_attribute_info *attribute;
} keyword;

/* A call site always passes the same tuple of names, so their meanings are looked up once. */
typedef struct call_site {
    PyObject *names;
    keyword keywords[MAX_KEYWORDS];
} call_site;

typedef struct operator_object {
    PyObject base;
    const tk_operator *op;
    int tensor_count;
    uint32_t outputs;
    call_site of_run, of_settings;
} operator_object;

const tk_operator *operator_named(PyObject *name)
{
    const char *text = PyUnicode_AsUTF8(name);
    const tk_operator *op = tk_operator_named(text);
    if (text && !op)
        PyErr_Format(PyExc_ValueError, "there is no operator %R", name);
    return op;
}

void append_name(PyObject **list, const char *name)
{
    PyObject *item = *list ? PyUnicode_FromString(name) : NULL;
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static bool find_keyword(keyword *k, const tk_operator *op, const char *name)
{
    const tk_tensor_info *tensor;
    for (k->tensor = 0; (tensor = tk_operator_tensor(op, k->tensor)); k->tensor++) {
        const size_t length = strlen(tensor->name);
        if (strncmp(name, tensor->name, length) != 0)
            continue;
        k->kind = name[length] ? DTYPE_OF_ARRAY : ARRAY;
        if (!name[length] || strcmp(name + length, "_dtype") == 0)
            return true;
    }
    k->kind = ATTRIBUTE;
    for (int i = 0; (k->attribute = tk_operator_attribute(op, i)); i++)
        if (strcmp(name, k->attribute->name) == 0)
            return true;
    k->kind = strcmp(name, "allocate") == 0     ? ALLOCATE
              : strcmp(name, "keep_order") == 0 ? KEEP_ORDER
                                                : NUMPY_OUTPUTS;
    return k->kind != NUMPY_OUTPUTS || strcmp(name, "numpy_outputs") == 0;
}

static bool learn_names(call_site *site, const tk_operator *op, PyObject *names)
{
    Py_CLEAR(site->names);
    for (int i = 0; i < PyTuple_GET_SIZE(names); i++) {
        const char *name = PyUnicode_AsUTF8(PyTuple_GET_ITEM(names, i));
        if (!name)
            return false;
        if (i == MAX_KEYWORDS || !find_keyword(&site->keywords[i], op, name)) {
            PyErr_Format(PyExc_TypeError, "%s has no argument %s", op->name, name);
            return false;
        }
    }
    site->names = Py_NewRef(names);
    return true;
}

/* Reading a value can run Python code, and so another call: each turn checks the site again. */
static bool read_keywords(arguments *a, call_site *site, PyObject *const *values, PyObject *names)
{
    for (int i = 0; names && i < PyTuple_GET_SIZE(names); i++) {
        if (values[i] == Py_None)
            continue;
        if (site->names != names && !learn_names(site, a->settings.op, names))
            return false;
        const keyword k = site->keywords[i];
        if (k.kind == ARRAY)
            a->arrays[k.tensor] = values[i];
        else if (k.kind == ALLOCATE)
            a->allocate = values[i];
        else if (k.kind == NUMPY_OUTPUTS)
            a->numpy_outputs = values[i] == Py_True;
        else if (k.kind == KEEP_ORDER)
            a->keep_order = values[i] == Py_True;
        else if (!(k.kind == ATTRIBUTE ? set_attribute(&a->settings, k.attribute, values[i])
                                       : set_dtype(&a->settings, k.tensor, values[i])))
            return false;
    }
    return true;
}

static PyObject *make_settings(PyObject *object, PyObject *const *args, Py_ssize_t count,
                               PyObject *names)
{
    operator_object *self = (operator_object *)object;
    arguments a;
    settings_start(&a.settings, self->op);
    if (!read_keywords(&a, &self->of_settings, args + count, names))
        return NULL;
    return PyBytes_FromStringAndSize((const char *)&a.settings, sizeof a.settings);
}

static PyObject *run(PyObject *object, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    operator_object *self = (operator_object *)object;
    arguments a;
    memset(a.arrays, 0, sizeof a.arrays);
    a.allocate = NULL;
    a.numpy_outputs = a.keep_order = false;
    a.settings.op = NULL;
    if (count == 0)
        settings_start(&a.settings, self->op);
    else if (PyBytes_Check(args[0]) && PyBytes_GET_SIZE(args[0]) == sizeof a.settings)
        memcpy(&a.settings, PyBytes_AS_STRING(args[0]), sizeof a.settings);
    if (count > 1 || !a.settings.op || a.settings.op != self->op)
        return PyErr_Format(PyExc_TypeError, "%s takes only its own settings by position",
                            self->op->name);
    return read_keywords(&a, &self->of_run, args + count, names)
               ? call_operator(&a, self->tensor_count, self->outputs)
               : NULL;
}

static PyObject *updated(PyObject *object, PyObject *unused)
{
    (void)unused;
    const operator_object *self = (const operator_object *)object;
    PyObject *names = PyList_New(0);
    for (int i = 0; i < self->tensor_count; i++)
        if (tk_operator_tensor(self->op, i)->role == TK_UPDATED)
            append_name(&names, tk_operator_tensor(self->op, i)->name);
    return names;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *name;
    const tk_operator *op = PyArg_ParseTuple(args, "U", &name) ? operator_named(name) : NULL;
    operator_object *self = op ? (operator_object *)type->tp_alloc(type, 0) : NULL;
    if (!self)
        return NULL;
    self->op = op;
    for (const tk_tensor_info *t; (t = tk_operator_tensor(op, self->tensor_count));
         self->tensor_count++)
        self->outputs |= (uint32_t)(t->role == TK_OUTPUT) << self->tensor_count;
    return (PyObject *)self;
}

static void destroy(PyObject *object)
{
    operator_object *self = (operator_object *)object;
    Py_XDECREF(self->of_run.names);
    Py_XDECREF(self->of_settings.names);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"settings", (PyCFunction)(void (*)(void))make_settings, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"updated", updated, METH_NOARGS, NULL},
    {0},
};

PyTypeObject operator_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tilekey._core.Operator",
    .tp_basicsize = sizeof(operator_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = destroy,
    .tp_methods = methods,
};
