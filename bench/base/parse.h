/* Numbers, sizes, shapes and names as users type them. A mistake ends the command. */
#ifndef BENCH_BASE_PARSE_H
#define BENCH_BASE_PARSE_H

#include "bench/base/text.h"

/* `name` is the option's, for a message. A size may end in K, M or G, which are powers of 1024. */
int64_t parse_integer(const char *chars, int64_t least, int64_t most, const char *name);
int64_t parse_size(const char *chars, const char *name);
int64_t parse_bandwidth(const char *chars, const char *name); /* from GB/s to bytes a second */
tk_dtype parse_dtype(const char *chars, const char *name);
int32_t parse_choice(const char *chars, const tk_choice *choices, const char *name);

text choices_text(const tk_choice *choices); /* "a|b" */

/* "32x4096" or "32,4096"; "" has rank 0. Returns where the shape ends: at a colon or the end. */
const char *parse_shape(const char *chars, tk_tensor *tensor, const char *name);

/* Whether two names are the same, taking '-' and '_' as one character. */
bool same_name(const char *a, const char *b);

#endif
