/* The machine and the environment, read once. */
#ifndef DISPATCH_MACHINE_MACHINE_H
#define DISPATCH_MACHINE_MACHINE_H

#include "dispatch/target.h"

typedef struct machine {
    char cpu_name[96];
    unsigned features;
    costs costs; /* the defaults, with what is known of this model of CPU */
    int64_t cache_bytes[3];
    int cpu_quota; /* 0 if there is none */

    const target *target; /* the default */
    int threads;          /* TILEKEY_THREADS, or 0 */
    tk_error isa_error;   /* what is wrong with TILEKEY_ISA, for a call that would use it */
    tk_error threads_error;
} machine;

const machine *tk_machine(void);

/* A variable of the environment, or NULL if it is unset or empty. */
const char *tk_environment(const char *name);

/* Finds a target that a CPU with these features runs: the one named, or the best if that is NULL.
 * `source` says in an error where the name came from. */
tk_status tk_find_target(const target **found, unsigned features, const char *name,
                         const char *source, tk_error *error);

/* The caches under `root` (see system.h), or else `from_cpu`'s answer, or else typical ones. */
void tk_find_caches(int64_t bytes[3], const char *root, int64_t (*from_cpu)(int level));

/* Reports one of the machine's stored errors, if it is one. */
static inline tk_status pass_on(const tk_error *stored, tk_error *error)
{
    if (error && stored->status != TK_OK)
        *error = *stored;
    return stored->status;
}

#endif
