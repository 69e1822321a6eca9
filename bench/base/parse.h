/* Numbers, sizes, shapes and names as users type them. A mistake ends the command. */
#ifndef BENCH_BASE_PARSE_H
#define BENCH_BASE_PARSE_H

#include <stdbool.h>

#include "tilekey/core.h"

/* `name` is the option's, for a message. A size may end in K, M or G, which are powers of 1024. */
int64_t parse_integer(const char *text, int64_t least, int64_t most, const char *name);
int64_t parse_size(const char *text, const char *name);
tk_dtype parse_dtype(const char *text, const char *name);

/* "32x4096" or "32,4096"; "" has rank 0. Returns where the shape ends: at a colon or the end. */
const char *parse_shape(const char *text, tk_tensor *tensor, const char *name);

/* Whether two names are the same, taking '-' and '_' as one character. */
bool same_name(const char *a, const char *b);

#endif
