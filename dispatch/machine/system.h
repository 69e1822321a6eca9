/* What Linux says of the caches, the container and the process. `root` is where its files are
 * found: "" for the real ones. Elsewhere the files are missing, and the answer is 0. */
#ifndef DISPATCH_MACHINE_SYSTEM_H
#define DISPATCH_MACHINE_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct system_cache {
    int64_t bytes;
    int cpus; /* that share it; 0 if there is no such cache */
} system_cache;

/* A data cache of the first CPU that the process may run on. */
system_cache tk_system_cache(const char *root, int level);

/* The tightest CPU quota over this process, in whole CPUs rounded down but at least 1; or 0. */
int tk_system_cpu_quota(const char *root);

/* The tightest limit on its memory, in bytes; or 0. */
int64_t tk_system_memory_limit(const char *root);

/* Whether it is a child that was forked and has not called exec. */
bool tk_system_forked(const char *root);

#endif
