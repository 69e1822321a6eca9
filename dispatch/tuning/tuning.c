#include "dispatch/tuning/tuning.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "dispatch/machine/machine.h"
#include "dispatch/tuning/tuning_text.h"
#include "tilekey/tuning.h"

static _Atomic(const tuning *) current;

static tk_status read_file(tuning *t, const char *path, bool may_be_missing, tk_error *error)
{
    if (!t)
        return FAIL(error, TK_ERROR_MEMORY, "could not allocate a table");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return !path || (may_be_missing && errno == ENOENT)
                   ? TK_OK
                   : FAIL(error, TK_ERROR_ARGUMENT, "%s", strerror(errno));
    const tk_status status = tk_read_tuning(t, file, tk_machine()->cpu_name, error);
    fclose(file);
    return status;
}

static tk_status load(const char *path, tk_error *error)
{
    tuning *t = calloc(1, sizeof *t);
    const tk_status status = read_file(t, path, false, error);
    if (status != TK_OK) {
        free(t);
        tk_blame(error, path ? path : "tuning");
        return status;
    }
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

tk_status tk_tuning_status(tk_error *error)
{
    read_environment_once();
    return pass_on(&environment_error, error);
}

int tk_plan_is_tuned(const tk_plan *shell)
{
    return ((const plan *)shell)->tuned;
}

static tk_status replace_file(const char *path, const tuning *t, tk_error *error)
{
    static atomic_uint saves;
    char temporary[PATH_MAX + 32];
    snprintf(temporary, sizeof temporary, "%.*s.%ld.%u.tmp", PATH_MAX, path, (long)getpid(),
             saves++);
    FILE *file = fopen(temporary, "we");
    if (!file)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s", strerror(errno));
    tk_write_tuning(file, t, tk_machine()->cpu_name);
    const bool written = fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
    if (fclose(file) == 0 && written && rename(temporary, path) == 0)
        return TK_OK;
    const int fault = errno;
    unlink(temporary);
    return FAIL(error, TK_ERROR_ARGUMENT, "%s", strerror(fault));
}

static tk_status save(tuning *t, const char *path, const tk_plan *plans, int32_t count,
                      tk_error *error)
{
    TRY(read_file(t, path, true, error));
    for (int i = 0; i < count; i++) {
        const plan *p = (const plan *)&plans[i];
        if (!p->kernel)
            return FAIL(error, TK_ERROR_ARGUMENT,
                        "plans[%d] is not one that planning has filled in", i);
        TRY(tk_add_entry(t,
                         &(const tuning_entry){tuning_key_of(p, p->budget.isa), p->split, p->blocks,
                                               p->budget.tile_bytes},
                         error));
    }
    return replace_file(path, t, error);
}

tk_status tk_save_tuning(const char *path, const tk_plan *plans, int32_t count, tk_error *error)
{
    if (!path || (count > 0 && !plans))
        return FAIL(error, TK_ERROR_ARGUMENT, "path or plans is NULL, but both are required");
    tuning *t = calloc(1, sizeof *t);
    const tk_status status = save(t, path, plans, count, error);
    free(t);
    if (status != TK_OK)
        tk_blame(error, path);
    return status;
}
