#include "settings.h"
#include "arrays.h"

void settings_start(settings *s, const tk_operator *op)
{
    *s = (settings){op};
    memcpy(s->attributes, &op->args_bytes, sizeof(size_t));
}

/* A choice whose name is a number may be given as that number. */
static bool read_choice(int32_t *field, const tk_operator *op, const tk_attribute_info *info,
                        PyObject *value)
{
    PyObject *name = PyObject_Str(value);
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    const tk_choice *choice = info->choices;
    while (text && choice->name && strcmp(text, choice->name) != 0)
        choice++;
    Py_XDECREF(name);
    *field = choice->value;
    if (!text || choice->name)
        return text;

    char names[256] = "";
    for (const tk_choice *c = info->choices; c->name; c++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", *names ? ", " : "",
                 c->name);
    PyErr_Format(PyExc_ValueError, "%s: %s is %R, but it must be one of: %s", op->name, info->name,
                 value, names);
    return false;
}

/* An array of rank 0 has __index__ whatever its dtype, and raises TypeError there for a float. */
static bool read_number(tk_scalar *field, const tk_operator *op, const tk_attribute_info *info,
                        PyObject *value)
{
    const bool may_be_integer = PyIndex_Check(value);
    if (may_be_integer)
        *field = tk_integer(PyLong_AsLongLong(value));
    if (!may_be_integer || (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_TypeError))) {
        PyErr_Clear();
        *field = tk_real(PyFloat_AsDouble(value));
    }
    if (!PyErr_Occurred())
        return true;
    PyObject *kind =
        PyErr_ExceptionMatches(PyExc_OverflowError) ? PyExc_ValueError : PyExc_TypeError;
    PyErr_Clear();
    PyErr_Format(kind, "%s: %s is %R, but it must be a float or an integer of 64 bits", op->name,
                 info->name, value);
    return false;
}

bool set_attribute(settings *s, const tk_attribute_info *info, PyObject *value)
{
    void *field = s->attributes + info->offset;
    if (info->kind == TK_CHOICE)
        return read_choice(field, s->op, info, value);
    if (!PyLong_Check(value) && !PyFloat_Check(value) &&
        PyObject_HasAttrString(value, "__dlpack__"))
        s->number_from_array = info->name;
    if (info->kind == TK_NUMBER)
        return read_number(field, s->op, info, value);
    return (*(int32_t *)field = PyObject_IsTrue(value)) >= 0;
}

bool set_dtype(settings *s, int tensor, PyObject *value)
{
    PyObject *name = PyUnicode_Check(value)
                         ? Py_NewRef(value)
                         : PyObject_CallMethod(array_helpers, "dtype_name", "(O)", value);
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    s->dtypes[tensor] = tk_dtype_named(text);
    if (text && !s->dtypes[tensor])
        PyErr_Format(PyExc_TypeError, "%s: there is no dtype \"%s\" for %s", s->op->name, text,
                     tk_operator_tensor(s->op, tensor)->name);
    Py_XDECREF(name);
    return s->dtypes[tensor];
}
