/* What Linux says of the caches and of the container. `root` is where its files are found: "" for
 * the real ones. Elsewhere the files are missing, and the answer is 0. */
#ifndef DISPATCH_MACHINE_SYSTEM_H
#define DISPATCH_MACHINE_SYSTEM_H

#include <stdint.h>

int64_t tk_system_cache_bytes(const char *root, int level);

/* The tightest CPU quota over this process, in whole CPUs rounded down but at least 1; or 0. */
int tk_system_cpu_quota(const char *root);

#endif
