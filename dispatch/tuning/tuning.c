#include "dispatch/tuning/tuning.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "dispatch/machine/machine.h"
#include "dispatch/tuning/tuning_text.h"
#include "tilekey/tuning.h"

static _Atomic(const tuning *) current;

tk_status tk_read_tuning_file(tuning *t, const char *path, tk_error *error)
{
    if (!t)
        return FAIL(error, TK_ERROR_MEMORY, "could not allocate a table");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return path ? FAIL(error, TK_ERROR_ARGUMENT, "%s", strerror(errno)) : TK_OK;
    const tk_status status = tk_read_tuning(t, file, tk_machine()->cpu_name, error);
    fclose(file);
    return status;
}

static tk_status load(const char *path, tk_error *error)
{
    tuning *t = calloc(1, FULL_TUNING_BYTES);
    const tk_status status = tk_read_tuning_file(t, path, error);
    if (status != TK_OK) {
        free(t);
        tk_blame(error, path ? path : "tuning");
        return status;
    }
    /* It is never freed, since another thread may be planning by it, so it keeps no spare room. */
    tuning *fitted = realloc(t, sizeof *t + (size_t)t->count * sizeof *t->entries);
    t = fitted ? fitted : t;
    t->replaced = atomic_exchange(&current, t);
    return TK_OK;
}

static tk_error environment_error;

static void load_from_environment(void)
{
    const char *path = tk_environment("TILEKEY_TUNING");
    if (path)
        load(path, &environment_error);
}

static void read_environment_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_from_environment);
}

const tuning *tk_current_tuning(void)
{
    read_environment_once();
    return atomic_load_explicit(&current, memory_order_acquire);
}

tk_status tk_load_tuning(const char *path, tk_error *error)
{
    read_environment_once();
    return load(path, error);
}

tk_status tk_forget_choices(tk_error *error)
{
    const tuning *old = tk_current_tuning();
    tuning *t = calloc(1, sizeof *t);
    if (!t)
        return FAIL(error, TK_ERROR_MEMORY, "could not allocate a table");
    if (old)
        *t = (tuning){.calibrated = old->calibrated, .costs = old->costs};
    t->replaced = atomic_exchange(&current, t);
    return TK_OK;
}

tk_status tk_tuning_status(tk_error *error)
{
    read_environment_once();
    return pass_on(&environment_error, error);
}

int tk_plan_is_tuned(const tk_plan *shell)
{
    return ((const plan *)shell)->tuned;
}
