#define PY_SSIZE_T_CLEAN
#include "program_study.h"

#include "dispatch/profile/profile.h"
#include "errors.h"
#include "lab/tuner.h"
#include "recording.h"
#include "study.h"

enum { TRACED_PIECES = 8192, LEAST_RUNS = 5 };

/* `names` is a list of addresses and their bytes. NULL with an exception set. */
static tk_profile *named_profile(PyObject *names, int pieces)
{
    tk_profile *profile = tk_profile_new(pieces);
    if (!profile)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; !PyErr_Occurred() && i < PyList_Size(names); i++) {
        PyObject *address;
        const char *name;
        tk_error error;
        if (PyArg_ParseTuple(PyList_GET_ITEM(names, i), "Oy", &address, &name) &&
            tk_profile_name(profile, PyLong_AsVoidPtr(address), name, &error) != TK_OK)
            raise_error(&error);
    }
    if (!PyErr_Occurred())
        return profile;
    tk_profile_free(profile);
    return NULL;
}

/* An interrupt has set its own exception. */
static bool succeeded(tk_status status, const tk_error *error)
{
    return !PyErr_Occurred() && (status == TK_OK || raise_error(error));
}

static PyObject *text_of(tk_profile *profile, bool trace)
{
    char *chars = NULL;
    size_t size;
    FILE *file = open_memstream(&chars, &size);
    if (!file)
        return PyErr_NoMemory();
    if (trace)
        tk_profile_write_trace(profile, file);
    else
        tk_profile_write_table(profile, file);
    const bool failed = ferror(file);
    PyObject *text = fclose(file) != 0 || failed ? PyErr_NoMemory() : PyUnicode_FromString(chars);
    free(chars);
    return text;
}

static PyObject *lines_of(tk_profile *profile)
{
    PyObject *records = PyList_New(0);
    const double each_run = 1e-9 / (double)profile->runs;
    tk_profile_line l;
    for (int i = 0; records && tk_profile_line_at(profile, i, &l); i++)
        append(&records,
               Py_BuildValue("{ss ss ss ss si sL sd sd sd sd}", "step",
                             tk_step_phrase(&profile->lines[i]).text, "operator", l.op->name,
                             "shape", tk_lengths_phrase(&profile->lines[i]).text, "split", l.split,
                             "blocks", l.blocks, "calls", (long long)(l.count / profile->runs),
                             "seconds", l.nanoseconds * each_run, "wait_seconds",
                             l.wait_nanoseconds * each_run, "memory_seconds",
                             l.memory_nanoseconds * each_run, "arithmetic_seconds",
                             l.arithmetic_nanoseconds * each_run));
    return records;
}

static PyObject *model(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *recording, *names, *result = NULL;
    int cores, sockets;
    long long bandwidth;
    if (!PyArg_ParseTuple(args, "O!O!iiL", &recording_type, &recording, &PyList_Type, &names,
                          &cores, &sockets, &bandwidth))
        return NULL;
    tk_profile *profile = named_profile(names, 0);
    const tk_program *program = profile ? borrow_program(recording) : NULL;
    if (program) {
        tk_error error;
        if (succeeded(tk_profile_model(profile, program, cores, sockets, bandwidth, &error),
                      &error))
            result = Py_BuildValue("NNd", lines_of(profile), text_of(profile, false),
                                   bandwidth ? (double)bandwidth
                                             : program->costs.bandwidth.socket * 1e9);
        return_program(recording);
    }
    tk_profile_free(profile);
    return result;
}

static tk_status time_runs(runner *r, const tk_program *program, tk_profile *profile, int cores,
                           double seconds, tk_error *error)
{
    TRY(runner_start(r, program, cores, program->tuning, error));
    TRY(tk_profile_watch(profile, r->program, error));
    return runners_time(r, 1, (rounds){LEAST_RUNS, seconds, interrupted}, error);
}

static PyObject *bench(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *recording, *names, *result = NULL;
    int cores, traced;
    double seconds;
    if (!PyArg_ParseTuple(args, "O!O!idp", &recording_type, &recording, &PyList_Type, &names,
                          &cores, &seconds, &traced))
        return NULL;
    tk_profile *profile = named_profile(names, traced ? TRACED_PIECES : 0);
    const tk_program *program = profile ? borrow_program(recording) : NULL;
    if (program) {
        runner r;
        tk_error error;
        PyThreadState *thread = PyEval_SaveThread();
        const tk_status status = time_runs(&r, program, profile, cores, seconds, &error);
        PyEval_RestoreThread(thread);
        if (succeeded(status, &error)) {
            const summary run = seconds_of(&r.timing);
            result = Py_BuildValue("NN(ddd)N", lines_of(profile), text_of(profile, false),
                                   run.median, run.low, run.high, text_of(profile, true));
        }
        runner_free(&r);
        return_program(recording);
    }
    tk_profile_free(profile);
    return result;
}

static PyObject *finding_record(const tuner *t, const finding *f)
{
    const line *l = &t->profile->lines[f->line];
    const plan *p = (const plan *)&f->fastest;
    return Py_BuildValue("{ss ss ss si si sz si sL sd sN sN}", "step", tk_step_phrase(l).text,
                         "shape", tk_lengths_phrase(l).text, "split", l->split, "blocks",
                         (int)l->like.blocks, "candidates", f->candidates, "rival_split",
                         f->candidates ? tk_plan_split(&f->fastest) : NULL, "rival_blocks",
                         p->blocks, "rival_tile_bytes", (long long)p->budget.tile_bytes,
                         "call_ratio", f->calls.median, "step_ratio",
                         f->tried ? PyFloat_FromDouble(f->whole.median) : Py_NewRef(Py_None),
                         "kept", PyBool_FromLong(f->kept));
}

static PyObject *findings_of(tuner *t)
{
    tk_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const tk_status status = tune_program(t, &error);
    PyEval_RestoreThread(thread);
    PyObject *records = succeeded(status, &error) ? PyList_New(0) : NULL;
    for (int i = 0; records && i < t->count; i++)
        append(&records, finding_record(t, &t->findings[i]));
    return records;
}

static PyObject *tune(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *recording, *names, *result = NULL;
    tuner *t = calloc(1, sizeof *t);
    if (!t)
        return PyErr_NoMemory();
    t->interrupted = interrupted;
    if (PyArg_ParseTuple(args, "O!O!idy", &recording_type, &recording, &PyList_Type, &names,
                         &t->threads, &t->seconds, &t->path))
        t->profile = named_profile(names, 0);
    t->program = t->profile ? borrow_program(recording) : NULL;
    if (t->program) {
        result = findings_of(t);
        return_program(recording);
    }
    tk_profile_free(t->profile);
    free(t);
    return result;
}

PyMethodDef program_studies[] = {
    {"model", model, METH_VARARGS, NULL},
    {"bench", bench, METH_VARARGS, NULL},
    {"tune", tune, METH_VARARGS, NULL},
    {0},
};
