#include "call.h"

#include "errors.h"
#include "options.h"
#include "recording.h"
#include "study.h"

static PyObject *allocate;

bool calls_start(void)
{
    allocate = PyObject_GetAttrString(array_helpers, "allocate");
    recording_variable = allocate ? PyContextVar_New("tilekey.recording", NULL) : NULL;
    return recording_variable && options_start();
}

typedef struct pending {
    signature s;
    const arguments *given;
    void *buffers[TK_MAX_TENSORS];
    PyObject *arrays[TK_MAX_TENSORS], *keep[TK_MAX_TENSORS]; /* references, or NULL */
} pending;

/* ---- Tensors ---- */

/* Arrays have no dtype for some of the library's, and hold their bits as unsigned integers. */
static bool reinterpret(tk_tensor *t, tk_dtype dtype, const tk_operator *op, const char *name)
{
    const tk_dtype_info *type = tk_dtype_about(dtype);
    if (t->dtype == dtype)
        return true;
    const bool as_bytes = type->bytes == 1 || type->elements > 1;
    const bool is_bytes = t->dtype == TK_UINT8 || (t->dtype == TK_INT8 && dtype == TK_INT4);
    if (as_bytes ? !is_bytes : t->dtype != TK_UINT16 || type->bytes != 2) {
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
    p->arrays[i] = Py_NewRef(array);
    return true;
}

/* It is of the same kind as the first input. */
static PyObject *new_array(const pending *p, const tk_tensor *wanted)
{
    const tk_dtype_info *type = tk_dtype_about(wanted->dtype);
    PyObject *like = p->arrays[0] ? p->arrays[0] : p->arrays[1];
    const bool as_bits = p->given->numpy_outputs && wanted->dtype == TK_BF16;
    PyObject *array =
        !p->given->allocate && (p->given->numpy_outputs || is_numpy(like))
            ? new_numpy(as_bits ? TK_UINT16 : wanted->dtype, wanted->rank, wanted->shape)
            : NULL;
    if (array || PyErr_Occurred())
        return array;

    PyObject *shape = PyTuple_New(wanted->rank);
    for (int d = 0; shape && d < wanted->rank; d++) {
        const bool packed = d == wanted->rank - 1 && type->elements > 1;
        PyTuple_SET_ITEM(shape, d,
                         PyLong_FromLongLong(packed
                                                 ? wanted->shape[d] / type->elements * type->bytes
                                                 : wanted->shape[d]));
    }
    array = shape ? PyObject_CallFunction(p->given->allocate ? p->given->allocate : allocate, "OOs",
                                          like, shape, type->long_name)
                  : NULL;
    Py_XDECREF(shape);
    return array;
}

static bool is_column_major(const tk_tensor *t)
{
    return t->rank == 2 && t->strided && t->shape[0] > 1 && t->shape[1] > 1 && t->strides[0] != 0 &&
           llabs(t->strides[0]) < llabs(t->strides[1]);
}

static PyObject *new_column_major(const pending *p, const tk_tensor *wanted)
{
    PyObject *turned =
        new_array(p, &(const tk_tensor){NULL, wanted->dtype, 2,
                                        .shape = {wanted->shape[1], wanted->shape[0]}});
    PyObject *array = turned ? PyObject_GetAttrString(turned, "T") : NULL;
    Py_XDECREF(turned);
    return array;
}

static int64_t bytes_in(const tk_tensor *t)
{
    const tk_dtype_info *type = tk_dtype_about(t->dtype);
    int64_t elements = 1;
    for (int d = 0; d < t->rank; d++)
        if (__builtin_mul_overflow(elements, t->shape[d], &elements))
            return 0; /* a later length is 0 */
    return elements / type->elements * type->bytes;
}

static bool make_output(pending *p, int i, const tk_tensor *wanted)
{
    PyObject *array = p->given->keep_order && is_column_major(&p->s.tensors[0])
                          ? new_column_major(p, wanted)
                          : new_array(p, wanted);
    const bool made = array && take_array(p, i, array, wanted->dtype);
    if (made && !is_numpy(array)) /* NumPy asks by itself */
        ask_for_huge_pages(p->buffers[i], bytes_in(wanted));
    Py_XDECREF(array);
    if (made && wanted->rank > 0) /* planning refuses a length that is not whole packs */
        p->s.tensors[i].shape[wanted->rank - 1] = wanted->shape[wanted->rank - 1];
    return made;
}

static bool make_outputs(pending *p, uint32_t missing)
{
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    tk_tensor wanted[TK_MAX_TENSORS];
    uint32_t required;
    tk_error error;
    tk_dtype dtypes[TK_MAX_TENSORS]; /* an output that is given decides which others there are */
    for (int i = 0; i < p->s.tensor_count; i++)
        dtypes[i] = p->arrays[i] ? p->s.tensors[i].dtype : p->given->settings.dtypes[i];
    link_arguments(args, &p->s);
    if (tk_infer_outputs_as(p->s.op, args, dtypes, wanted, &required, &error) != TK_OK)
        return raise_error(&error);
    for (int i = 0; i < p->s.tensor_count; i++) {
        if (!(missing >> i & 1) || !wanted[i].dtype)
            continue;
        if (!make_output(p, i, &wanted[i]))
            return false;
    }
    return true;
}

static bool read_arrays(pending *p)
{
    uint32_t missing = 0;
    for (int i = 0; i < p->s.tensor_count; i++) {
        PyObject *array = p->given->arrays[i];
        if (array == Py_Ellipsis && tk_operator_tensor(p->s.op, i)->role == TK_OUTPUT)
            missing |= 1U << i;
        else if (array && !take_array(p, i, array, p->given->settings.dtypes[i]))
            return false;
    }
    return !missing || make_outputs(p, missing);
}

/* ---- Running ---- */

/* Other arrays can move their memory. A number, and the length of a trimmed output, would stay the
 * first run's. */
static bool check_recordable(const pending *p)
{
    if (p->given->settings.number_from_array)
        PyErr_Format(PyExc_TypeError,
                     "%s: %s is an array, but a recording would not see it change; pass a number",
                     p->s.op->name, p->given->settings.number_from_array);
    for (int i = 0; i < p->s.tensor_count; i++) {
        const tk_tensor_info *info = tk_operator_tensor(p->s.op, i);
        if (info->trimmed_by)
            PyErr_Format(PyExc_TypeError, "%s cannot be recorded, as its data decides its shapes",
                         p->s.op->name);
        else if (p->arrays[i] && !is_numpy(p->arrays[i]))
            PyErr_Format(PyExc_TypeError,
                         "%s: %s is a %s, but a recording takes only NumPy arrays; a tensor's "
                         ".numpy() shares its memory",
                         p->s.op->name, info->name, Py_TYPE(p->arrays[i])->tp_name);
    }
    return !PyErr_Occurred();
}

static bool run(const pending *p)
{
    tk_plan plan;
    tk_error error;
    PyObject *recording;
    if (PyContextVar_Get(recording_variable, NULL, &recording) < 0)
        return false;
    Py_XDECREF(recording); /* the variable keeps it */
    if (recording && !Py_IS_TYPE(recording, &recording_type))
        return study_call(recording, &p->s, p->buffers);
    if (recording && !check_recordable(p))
        return false;
    if (recording && is_deferred(recording))
        return record_call(recording, &p->s, p->buffers, p->arrays);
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
    if (status != TK_OK)
        return raise_error(&error);
    return !recording || record_call(recording, &p->s, p->buffers, p->arrays);
}

static bool note_writes(const pending *p)
{
    for (int i = 0; i < p->s.tensor_count; i++)
        if (p->arrays[i] && p->arrays[i] == p->given->arrays[i] && !is_numpy(p->arrays[i]) &&
            tk_operator_tensor(p->s.op, i)->role != TK_INPUT && !note_written(p->arrays[i]))
            return false;
    return true;
}

/* An output whose length is in another is cut to that. All such outputs are made as NumPy's. */
static PyObject *result_of(const pending *p, int i)
{
    const char *length = tk_operator_tensor(p->s.op, i)->trimmed_by;
    if (!p->arrays[i] || !length || !is_numpy(p->arrays[i]))
        return Py_NewRef(p->arrays[i] ? p->arrays[i] : Py_None);
    int by = 0;
    while (strcmp(tk_operator_tensor(p->s.op, by)->name, length) != 0)
        by++;
    return numpy_prefix(p->arrays[i], *(const int64_t *)p->buffers[by]);
}

static PyObject *results_of(const pending *p, uint32_t outputs)
{
    PyObject *results = PyTuple_New(__builtin_popcount(outputs));
    for (int place = 0; results && outputs; outputs &= outputs - 1) {
        PyObject *result = result_of(p, __builtin_ctz(outputs));
        PyTuple_SET_ITEM(results, place++, result);
        if (!result)
            Py_CLEAR(results);
    }
    return results;
}

PyObject *call_operator(const arguments *a, int tensor_count, uint32_t outputs)
{
    pending p;
    memset(&p.s, 0, offsetof(signature, tensors) + (size_t)tensor_count * sizeof(tk_tensor));
    p.s.op = a->settings.op;
    p.s.tensor_count = tensor_count;
    memcpy(p.s.attributes, a->settings.attributes, sizeof p.s.attributes);
    p.given = a;
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        p.buffers[i] = p.arrays[i] = p.keep[i] = NULL;
    PyObject *results = read_options(&p.s) && read_arrays(&p) && run(&p) && note_writes(&p)
                            ? results_of(&p, outputs)
                            : NULL;
    for (int i = 0; i < tensor_count; i++) {
        Py_XDECREF(p.arrays[i]);
        Py_XDECREF(p.keep[i]);
    }
    return results;
}
