/* Adding entries or costs to a tuning file, which others may be reading or adding to. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dispatch/machine/machine.h"
#include "dispatch/tuning/tuning.h"
#include "dispatch/tuning/tuning_text.h"
#include "tilekey/tuning.h"

#define FAIL_AS_SYSTEM_SAYS(error) FAIL(error, TK_ERROR_ARGUMENT, "%s", strerror(errno))

typedef struct locked_file {
    FILE *file;
    struct stat about;
    bool created;
    char path[PATH_MAX]; /* with links followed */
} locked_file;

/* Whoever held the lock before us may have replaced the file, and then the new one needs it. */
static tk_status lock_file(locked_file *f, const char *path, tk_error *error)
{
    for (struct stat now;; fclose(f->file)) {
        f->created = access(path, F_OK) != 0;
        f->file = fopen(path, "a+e");
        if (!f->file || fstat(fileno(f->file), &f->about) != 0)
            return FAIL_AS_SYSTEM_SAYS(error);
        if (!S_ISREG(f->about.st_mode))
            return FAIL(error, TK_ERROR_ARGUMENT, "it is not a regular file");
        if (flock(fileno(f->file), LOCK_EX) != 0)
            return FAIL_AS_SYSTEM_SAYS(error);
        if (!realpath(path, f->path) || stat(f->path, &now) != 0) {
            if (errno != ENOENT)
                return FAIL_AS_SYSTEM_SAYS(error);
        } else if (now.st_ino == f->about.st_ino) {
            f->about = now;
            return TK_OK;
        }
    }
}

static tk_status replace_file(locked_file *old, const tuning *t, tk_error *error)
{
    char temporary[PATH_MAX + 16];
    snprintf(temporary, sizeof temporary, "%s.tmp.XXXXXX", old->path);
    const int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_AS_SYSTEM_SAYS(error);
    FILE *file = fdopen(descriptor, "w");
    bool whole = file && fseek(old->file, 0, SEEK_SET) == 0;
    if (whole) {
        if (old->about.st_size > 0)
            tk_rewrite_tuning(file, t, old->file);
        else
            tk_write_tuning(file, t, tk_machine()->cpu_name);
        fchmod(descriptor, old->about.st_mode & 0777); /* not every file system has modes */
        whole = fflush(file) == 0 && !ferror(file) && !ferror(old->file) && fsync(descriptor) == 0;
    }
    whole &= (file ? fclose(file) : close(descriptor)) == 0;
    if (whole && rename(temporary, old->path) == 0)
        return TK_OK;
    const tk_status status = FAIL_AS_SYSTEM_SAYS(error);
    unlink(temporary);
    return status;
}

static tk_status update_file(locked_file *f, tuning *t, const tk_plan *plans, int32_t count,
                             const costs *measured, tk_error *error)
{
    if (!t)
        return FAIL(error, TK_ERROR_MEMORY, "could not allocate a table");
    if (fseek(f->file, 0, SEEK_SET) != 0)
        return FAIL_AS_SYSTEM_SAYS(error);
    if (f->about.st_size > 0)
        TRY(tk_read_tuning(t, f->file, tk_machine()->cpu_name, error));
    if (measured) {
        t->calibrated = true;
        t->costs = *measured;
    }
    for (int i = 0; i < count; i++) {
        const plan *p = (const plan *)&plans[i];
        if (!p->kernel)
            return FAIL(error, TK_ERROR_ARGUMENT,
                        "plans[%d] is not one that planning has filled in", i);
        const tuning_entry entry = entry_of(p);
        TRY(tk_add_entry(t, &entry, error));
    }
    return replace_file(f, t, error);
}

static tk_status save(const char *path, const tk_plan *plans, int32_t count, const costs *measured,
                      tk_error *error)
{
    if (!path || (count > 0 && !plans))
        return FAIL(error, TK_ERROR_ARGUMENT, "path or plans is NULL, but both are required");
    locked_file f;
    tk_status status = lock_file(&f, path, error);
    if (status == TK_OK) {
        tuning *t = calloc(1, FULL_TUNING_BYTES);
        status = update_file(&f, t, plans, count, measured, error);
        free(t);
        if (status != TK_OK && f.created && f.about.st_size == 0)
            unlink(f.path);
    }
    if (f.file)
        fclose(f.file);
    if (status != TK_OK)
        tk_blame(error, path);
    return status;
}

tk_status tk_save_tuning(const char *path, const tk_plan *plans, int32_t count, tk_error *error)
{
    return save(path, plans, count, NULL, error);
}

tk_status tk_save_costs(const char *path, const costs *measured, tk_error *error)
{
    return save(path, NULL, 0, measured, error);
}
