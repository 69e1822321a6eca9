#define PY_SSIZE_T_CLEAN
#include "study.h"

#include <math.h>

#include "errors.h"
#include "lab/race.h"
#include "tiling/base/partition.h"

PyObject *studied;

void append(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) < 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *flag(bool value)
{
    return value ? Py_True : Py_False;
}

/* ---- Explaining ---- */

static PyObject *split_record(const timed_call *call, const tk_plan *usual, const tk_candidate *c)
{
    tk_options options = call->options;
    options.split = c->split;
    const bool chosen = c->split == tk_plan_split(usual);
    tk_plan plan = *usual;
    const bool applies =
        chosen || tk_plan_operator(&plan, call->op, call->args, &options, NULL) == TK_OK;
    int64_t first, units = 0;
    const char *unit =
        applies ? tk_plan_share(&plan, tk_plan_blocks(&plan) - 1, &first, &units) : NULL;
    return Py_BuildValue("{ss sK ss ss sO sO si sL sz sd sn sL sL ss}", "operator", call->op->name,
                         "key", (unsigned long long)tk_plan_key(&plan), "isa", tk_plan_isa(usual),
                         "split", c->split, "default", flag(chosen), "applies", flag(applies),
                         "blocks", applies ? tk_plan_blocks(&plan) : 0, "units", (long long)units,
                         "unit", unit, "modelled_seconds", applies ? 1e-9 * c->nanoseconds : NAN,
                         "workspace_bytes", (Py_ssize_t)(applies ? tk_plan_workspace(&plan) : 0),
                         "bytes_read", (long long)tk_plan_bytes_read(usual), "bytes_written",
                         (long long)tk_plan_bytes_written(usual), "reason", c->reason);
}

static PyObject *explain(const timed_call *call)
{
    tk_plan plan;
    tk_error error;
    if (tk_plan_operator(&plan, call->op, call->args, &call->options, &error) != TK_OK) {
        raise_error(&error);
        return NULL;
    }
    PyObject *records = PyList_New(0);
    tk_candidate c;
    for (int i = 0; records && tk_plan_candidate(&plan, i, &c); i++)
        append(&records, split_record(call, &plan, &c));
    return records;
}

/* ---- Sweeping ---- */

static PyObject *bounds_of(const contender *c)
{
    PyObject *bounds = c->bounds ? PyList_New(0) : Py_NewRef(Py_None);
    for (int i = 0; c->bounds && i < c->bound_count; i++)
        append(&bounds, PyLong_FromLongLong(c->bounds[i]));
    return bounds;
}

static PyObject *samples_of(const subject *s)
{
    PyObject *samples = PyList_New(0);
    for (int i = 0; i < s->count; i++)
        append(&samples, PyFloat_FromDouble(s->samples[i]));
    return samples;
}

static PyObject *candidate_record(const race *r, const candidate *c)
{
    const tk_plan *plan = &c->contender.plan;
    _Static_assert(COUNTERS == 4, "each counter has a place below");
    return Py_BuildValue(
        "{ss ss ss ss si si sL ss sN sd sd sd sd sd sd sd sO sO sO si sd sd sd sd sN}", "operator",
        r->call.op->name, "split", tk_plan_split(plan), "split_that_ran", c->contender.ran, "isa",
        tk_plan_isa(plan), "threads", tk_plan_workers(plan), "blocks", tk_plan_blocks(plan),
        "tile_bytes", (long long)c->options.tile_bytes, "schedule", schedule_of(c), "bounds",
        bounds_of(&c->contender), "modelled_seconds",
        1e-9 * tk_plan_nanoseconds(plan, r->call.cold), "seconds", c->seconds.median, "low",
        c->seconds.low, "high", c->seconds.high, "ratio", c->ratio.median, "ratio_low",
        c->ratio.low, "ratio_high", c->ratio.high, "default", flag(c->is_default), "tied_with_best",
        flag(c->tied), "unsure", flag(c->unsure), "stalls", stalls_of(&c->timing), counter_names[0],
        events_of(c, 0), counter_names[1], events_of(c, 1), counter_names[2], events_of(c, 2),
        counter_names[3], events_of(c, 3), "raw_seconds", samples_of(&c->timing));
}

static PyObject *records_of(const race *r)
{
    char warning[200];
    for (int i = 0; race_warning(r, i, warning, sizeof warning); i++)
        if (PyErr_WarnEx(PyExc_RuntimeWarning, warning, 4) < 0)
            return NULL;
    PyObject *records = PyList_New(0);
    for (int i = 0; records && i < r->count; i++)
        append(&records, candidate_record(r, &r->candidates[i]));
    return records;
}

/* The package has made each a tuple of the right kinds, of no more than MAX_AXIS. */
static void read_names(names *axis, PyObject *tuple)
{
    for (axis->count = 0; axis->count < min64(PyTuple_Size(tuple), MAX_AXIS); axis->count++)
        axis->values[axis->count] = PyUnicode_AsUTF8(PyTuple_GET_ITEM(tuple, axis->count));
}

static void read_numbers(numbers *axis, PyObject *tuple)
{
    for (axis->count = 0; axis->count < min64(PyTuple_Size(tuple), MAX_AXIS); axis->count++)
        axis->values[axis->count] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, axis->count));
}

static bool read_request(axes *a, double *seconds, int *cold, PyObject *request)
{
    PyObject *splits, *isas, *blocks, *tiles, *schedules, *shares;
    if (!PyArg_ParseTuple(request, "OOOOOOdp", &splits, &isas, &blocks, &tiles, &schedules, &shares,
                          seconds, cold))
        return false;
    read_names(&a->splits, splits);
    read_names(&a->isas, isas);
    read_numbers(&a->blocks, blocks);
    read_numbers(&a->tiles, tiles);
    read_numbers(&a->schedules, schedules);
    a->shares_count = (int)min64(PyTuple_Size(shares), MAX_AXIS);
    for (int i = 0; i < a->shares_count && !PyErr_Occurred(); i++) {
        Py_ssize_t bytes = 0;
        PyArg_ParseTuple(PyTuple_GET_ITEM(shares, i), "sy#", &a->shares[i].split,
                         &a->shares[i].bounds, &bytes);
        a->shares[i].count = (int32_t)min64(bytes / 8, INT32_MAX);
    }
    return !PyErr_Occurred();
}

bool interrupted(void)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool seen = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return seen;
}

static PyObject *sweep(timed_call *call, PyObject *request)
{
    axes wanted;
    double seconds;
    int cold;
    if (!read_request(&wanted, &seconds, &cold, request))
        return NULL;
    call->cold = cold;
    race *r = malloc(sizeof *r);
    if (!r)
        return PyErr_NoMemory();
    tk_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const tk_status status = race_start(r, call, &wanted, &error);
    if (status == TK_OK)
        race_time(r, seconds, NULL, 0, interrupted);
    PyEval_RestoreThread(thread);
    if (status != TK_OK)
        raise_error(&error);
    PyObject *records = PyErr_Occurred() ? NULL : records_of(r);
    race_free(r);
    free(r);
    return records;
}

bool study_call(PyObject *request, const signature *s, void *const *buffers)
{
    _Alignas(8) unsigned char args[TK_MAX_ARGS_BYTES];
    link_arguments(args, s);
    timed_call call = {s->op, args, s->options, .read_only = true, .allocate = allocate_lines};
    memcpy(call.buffers, buffers, sizeof call.buffers);
    PyObject *records = request == Py_None ? explain(&call) : sweep(&call, request);
    if (records)
        PyErr_SetObject(studied, records);
    Py_XDECREF(records);
    return false;
}
