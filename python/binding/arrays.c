#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <dlpack/dlpack.h>
#include <numpy/arrayobject.h>

static PyObject *numpy_dtypes; /* a NumPy scalar type -> its tk_dtype */
static PyObject *exchange_name, *is_neg, *is_conj, *storage_offset;
static PyObject *plain_tensor_types; /* a set, of those that have been seen */
PyObject *array_helpers;

/* The last of those types, which nearly every call meets again. The set keeps it alive. */
static struct {
    PyTypeObject *type;
    const DLPackExchangeAPI *table;
} last_tensor;

bool arrays_start(void)
{
    numpy_dtypes = PyDict_New();
    exchange_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    is_neg = PyUnicode_InternFromString("is_neg");
    is_conj = PyUnicode_InternFromString("is_conj");
    storage_offset = PyUnicode_InternFromString("storage_offset");
    array_helpers = PyImport_ImportModule("tilekey._arrays");
    plain_tensor_types =
        array_helpers ? PyObject_GetAttrString(array_helpers, "plain_tensor_types") : NULL;
    return numpy_dtypes && exchange_name && is_neg && is_conj && storage_offset &&
           plain_tensor_types && _import_array() == 0;
}

/* What is being viewed, for messages. */
typedef struct subject {
    const char *op, *name;
    bool written;
} subject;

static bool refuse(PyObject *kind, subject s, const char *why)
{
    PyErr_Format(kind, "%s: %s %s", s.op, s.name, why);
    return false;
}

static bool check_access(subject s, int rank, bool read_only)
{
    if (rank > TK_MAX_RANK)
        return refuse(PyExc_ValueError, s, "has more than 8 dimensions");
    return !(s.written && read_only) ||
           refuse(PyExc_ValueError, s, "is read-only, but it is written");
}

/* ---- NumPy ---- */

/* By name, so that ml_dtypes and its like need not be imported here. The name is slow to get. */
static tk_dtype numpy_dtype(PyArray_Descr *descr)
{
    PyObject *known = PyDict_GetItem(numpy_dtypes, (PyObject *)descr->typeobj);
    if (known)
        return (tk_dtype)PyLong_AsLong(known);
    PyObject *name = PyObject_GetAttrString((PyObject *)descr, "name");
    tk_dtype dtype = tk_dtype_named(name ? PyUnicode_AsUTF8(name) : NULL);
    if (dtype == TK_INT4) /* ml_dtypes gives each its own byte */
        dtype = TK_NO_DTYPE;
    PyObject *number = PyLong_FromLong(dtype);
    if (number)
        PyDict_SetItem(numpy_dtypes, (PyObject *)descr->typeobj, number);
    Py_XDECREF(name);
    Py_XDECREF(number);
    PyErr_Clear();
    return dtype;
}

static bool view_numpy(tk_tensor *t, PyArrayObject *array, subject s)
{
    t->dtype = numpy_dtype(PyArray_DESCR(array));
    if (t->dtype && PyArray_ISBYTESWAPPED(array))
        return refuse(PyExc_TypeError, s,
                      "has the other byte order; convert it with .astype(a.dtype.newbyteorder())");
    if (!t->dtype) {
        PyErr_Format(PyExc_TypeError, "%s: %s has dtype %S, which no operator takes", s.op, s.name,
                     PyArray_DESCR(array));
        return false;
    }
    if (!check_access(s, PyArray_NDIM(array), !PyArray_ISWRITEABLE(array)))
        return false;
    t->data = PyArray_DATA(array);
    t->rank = (int16_t)PyArray_NDIM(array);
    t->strided = (int16_t)!PyArray_IS_C_CONTIGUOUS(array);
    const int64_t size = tk_dtype_about(t->dtype)->bytes;
    for (int d = 0; d < t->rank; d++) {
        t->shape[d] = PyArray_DIM(array, d);
        if (!t->strided || t->shape[d] <= 1)
            continue;
        if (PyArray_STRIDE(array, d) % size != 0)
            return refuse(PyExc_ValueError, s,
                          "has a stride that is not a whole number of elements");
        t->strides[d] = PyArray_STRIDE(array, d) / size;
    }
    return true;
}

bool is_numpy(PyObject *array)
{
    return PyArray_Check(array);
}

PyObject *new_numpy(tk_dtype dtype, int rank, const int64_t *shape)
{
    static const int types[64] = {
        [TK_F32] = NPY_FLOAT32,   [TK_F16] = NPY_FLOAT16,   [TK_F64] = NPY_FLOAT64,
        [TK_INT8] = NPY_INT8,     [TK_UINT8] = NPY_UINT8,   [TK_INT16] = NPY_INT16,
        [TK_UINT16] = NPY_UINT16, [TK_INT32] = NPY_INT32,   [TK_INT64] = NPY_INT64,
        [TK_UINT32] = NPY_UINT32, [TK_UINT64] = NPY_UINT64, [TK_BOOL] = NPY_BOOL,
    };
    npy_intp lengths[TK_MAX_RANK];
    for (int d = 0; d < rank; d++)
        lengths[d] = shape[d];
    return types[dtype] || dtype == TK_BOOL ? PyArray_EMPTY(rank, lengths, types[dtype], 0) : NULL;
}

/* A view would keep room for every element alive, so a much shorter result is copied. */
PyObject *numpy_prefix(PyObject *array, int64_t count)
{
    PyArrayObject *all = (PyArrayObject *)array;
    if (2 * count >= PyArray_DIM(all, 0))
        return PySequence_GetSlice(array, 0, count);
    Py_INCREF(PyArray_DESCR(all));
    PyObject *copy = PyArray_Empty(1, &(npy_intp){count}, PyArray_DESCR(all), 0);
    if (copy)
        memcpy(PyArray_DATA((PyArrayObject *)copy), PyArray_DATA(all),
               (size_t)(count * PyArray_ITEMSIZE(all)));
    return copy;
}

/* ---- DLPack ---- */

static tk_dtype dlpack_dtype(const DLTensor *dl)
{
    static const struct {
        uint8_t code, bits;
        tk_dtype dtype;
    } known[] = {
        {kDLFloat, 32, TK_F32},         {kDLBfloat, 16, TK_BF16},
        {kDLInt, 8, TK_INT8},           {kDLInt, 64, TK_INT64},
        {kDLInt, 32, TK_INT32},         {kDLFloat, 16, TK_F16},
        {kDLUInt, 8, TK_UINT8},         {kDLFloat8_e4m3fn, 8, TK_E4M3FN},
        {kDLFloat8_e5m2, 8, TK_E5M2},   {kDLFloat, 64, TK_F64},
        {kDLInt, 16, TK_INT16},         {kDLBool, 8, TK_BOOL},
        {kDLUInt, 16, TK_UINT16},       {kDLUInt, 32, TK_UINT32},
        {kDLUInt, 64, TK_UINT64},       {kDLComplex, 32, TK_COMPLEX32},
        {kDLComplex, 64, TK_COMPLEX64}, {kDLComplex, 128, TK_COMPLEX128},
    };
    for (size_t i = 0; dl->dtype.lanes == 1 && i < sizeof known / sizeof *known; i++)
        if (known[i].code == dl->dtype.code && known[i].bits == dl->dtype.bits)
            return known[i].dtype;
    return TK_NO_DTYPE;
}

static bool view_dlpack(tk_tensor *t, const DLTensor *dl, bool read_only, subject s)
{
    if (dl->device.device_type != kDLCPU)
        return refuse(PyExc_ValueError, s, "is on another device, but it must be on the CPU");
    t->dtype = dlpack_dtype(dl);
    if (!t->dtype)
        return refuse(PyExc_TypeError, s, "has a dtype that no operator takes");
    if (!check_access(s, dl->ndim, read_only))
        return false;
    t->data = dl->data ? (char *)dl->data + dl->byte_offset : NULL;
    t->rank = (int16_t)dl->ndim;
    t->strided = (int16_t)(dl->strides != NULL);
    for (int d = 0; d < t->rank; d++) {
        t->shape[d] = dl->shape[d];
        t->strides[d] = dl->strides ? dl->strides[d] : 0;
    }
    return true;
}

/* The table lets PyTorch describe a tensor without making any object. */
static const DLPackExchangeAPI *exchange_of(PyObject *array)
{
    if (Py_IS_TYPE(array, last_tensor.type))
        return last_tensor.table;
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(array), exchange_name);
    const DLPackExchangeAPI *table =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (!table)
        PyErr_Clear();
    return table && table->header.version.major == 1 && table->dltensor_from_py_object_no_sync
               ? table
               : NULL;
}

/* The capsule is never consumed: it releases the tensor when *keep is dropped. */
static bool view_capsule(tk_tensor *t, PyObject **keep, PyObject *array, subject s)
{
    *keep = PyObject_CallMethod(array_helpers, "export", "Oss", array, s.op, s.name);
    if (!*keep)
        return false;
    if (PyCapsule_IsValid(*keep, "dltensor"))
        return view_dlpack(t, PyCapsule_GetPointer(*keep, "dltensor"), false, s);
    const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(*keep, "dltensor_versioned");
    if (!managed || managed->version.major != 1)
        return refuse(PyExc_TypeError, s, "did not export a tensor of DLPack 1");
    return view_dlpack(t, &managed->dl_tensor, managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY, s);
}

/* ---- Whether an object is plain memory that holds its values ---- */

/* What a method without arguments answers, as an integer; or -1, with an exception. */
static int64_t ask(PyObject *tensor, PyObject *method)
{
    PyObject *answer = PyObject_CallMethodNoArgs(tensor, method);
    const int64_t value = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    return value;
}

/* What PyTorch keeps beside the memory, and DLPack leaves out. */
static bool check_torch_state(const tk_tensor *t, PyObject *tensor, subject s)
{
    const bool is_complex =
        t->dtype == TK_COMPLEX32 || t->dtype == TK_COMPLEX64 || t->dtype == TK_COMPLEX128;
    if (ask(tensor, is_neg) || (is_complex && ask(tensor, is_conj)))
        return !PyErr_Occurred() &&
               refuse(PyExc_ValueError, s, "is a lazy conjugate or negation; resolve it first");
    /* A tensor without storage has its offset for an address, which is therefore a low one. */
    if ((uintptr_t)t->data >> 44)
        return true;
    bool empty = false;
    for (int d = 0; d < t->rank; d++)
        empty |= t->shape[d] == 0;
    const int64_t offset = empty ? 0 : ask(tensor, storage_offset);
    if (!empty && offset * tk_dtype_about(t->dtype)->bytes == (int64_t)(uintptr_t)t->data)
        return refuse(PyExc_TypeError, s, "has no memory of its own");
    return offset >= 0;
}

/* 1 for a PyTorch tensor, 0 for another array, and -1 for a kind that is refused. */
static int check_kind(PyObject *array, subject s)
{
    if (Py_IS_TYPE(array, last_tensor.type))
        return 1;
    if (PySet_Contains(plain_tensor_types, (PyObject *)Py_TYPE(array)) == 1) {
        last_tensor.table = exchange_of(array);
        last_tensor.type = Py_TYPE(array);
        return 1;
    }
    PyObject *answer = PyObject_CallMethod(array_helpers, "check_kind", "Oss", array, s.op, s.name);
    const int kind = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    return kind;
}

bool view_array(tk_tensor *t, PyObject **keep, PyObject *array, const tk_operator *op,
                const tk_tensor_info *info)
{
    const subject s = {op->name, info->name, info->role != TK_INPUT};
    const int from_torch = PyArray_CheckExact(array) ? 0 : check_kind(array, s);
    if (from_torch < 0)
        return false;
    if (PyArray_Check(array))
        return view_numpy(t, (PyArrayObject *)array, s);

    /* The table cannot say that an array is read-only, which PyTorch's never are. */
    const DLPackExchangeAPI *table = from_torch || !s.written ? exchange_of(array) : NULL;
    DLTensor dl;
    const bool described = table && table->dltensor_from_py_object_no_sync(array, &dl) == 0;
    if (!described)
        PyErr_Clear(); /* the slow way has the better message */
    return (described ? view_dlpack(t, &dl, false, s) : view_capsule(t, keep, array, s)) &&
           (!from_torch || check_torch_state(t, array, s));
}

bool note_written(PyObject *array)
{
    static PyObject *increment_version;
    if (!Py_IS_TYPE(array, last_tensor.type) &&
        PySet_Contains(plain_tensor_types, (PyObject *)Py_TYPE(array)) != 1)
        return !PyErr_Occurred();
    if (!increment_version) {
        PyObject *graph = PyImport_ImportModule("torch.autograd.graph");
        increment_version = graph ? PyObject_GetAttrString(graph, "increment_version") : NULL;
        Py_XDECREF(graph);
    }
    PyObject *done = increment_version ? PyObject_CallOneArg(increment_version, array) : NULL;
    Py_XDECREF(done);
    return done;
}
