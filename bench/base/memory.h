/* Memory for tensors, and how much of it there is. */
#ifndef BENCH_BASE_MEMORY_H
#define BENCH_BASE_MEMORY_H

#include "tilekey/core.h"

/* Zeroed, aligned to a cache line, and in huge pages if it is large. Released with free. */
void *allocate(int64_t bytes);

/* The same but not zeroed, so that it costs nothing until it is filled. */
void *allocate_untouched(int64_t bytes);

/* What the system has available, or what this process has left of its container's limit if that is
 * less. `root` is where Linux's files are found: "" for the real ones. */
int64_t memory_to_spare(const char *root);

/* The bytes of a tensor if it were contiguous; -1 if that overflows. */
int64_t tensor_bytes(const tk_tensor *tensor);

#endif
