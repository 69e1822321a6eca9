/* What every part of the command uses: failing with a message, memory, and numbers as typed. */
#ifndef BENCH_BASE_CLI_H
#define BENCH_BASE_CLI_H

#include <inttypes.h>
#include <stdbool.h>

#include "tilekey/tilekey.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

enum { EXIT_USAGE = 2 };

/* Print "tilekey: ..." and exit: with 1, and for a mistake on the command line with EXIT_USAGE. */
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
__attribute__((noreturn, format(printf, 1, 2))) void die_of_usage(const char *format, ...);

/* Exits with the library's sentence unless the status is TK_OK. */
void must(tk_status status, const tk_error *error);

/* Zeroed, aligned to a cache line, and in huge pages if it is large. Released with free. */
void *allocate(int64_t bytes);

/* The same but not zeroed, so that it costs nothing until it is filled. */
void *allocate_untouched(int64_t bytes);

/* What the system has available, or what this process has left of its container's limit if that is
 * less. `root` is where Linux's files are found: "" for the real ones. */
int64_t memory_to_spare(const char *root);

/* `name` is the option's, for a message. A size may end in K, M or G, which are powers of 1024. */
int64_t parse_integer(const char *text, int64_t least, int64_t most, const char *name);
int64_t parse_size(const char *text, const char *name);
tk_dtype parse_dtype(const char *text, const char *name);

/* "32x4096" or "32,4096"; "" has rank 0. Returns where the shape ends: at a colon or the end. */
const char *parse_shape(const char *text, tk_tensor *tensor, const char *name);

/* The bytes of a tensor if it were contiguous; -1 if that overflows. */
int64_t tensor_bytes(const tk_tensor *tensor);

/* Short texts, returned by value for use among the arguments of printf. */
typedef struct text {
    char chars[200];
} text;

__attribute__((format(printf, 1, 2))) text text_of(const char *format, ...);
text shape_text(const tk_tensor *tensor); /* "32x4096" */
text size_text(int64_t bytes);            /* "1.5 MiB" */
text time_text(double seconds);           /* "12.3 us" */

/* Whether two names are the same, taking '-' and '_' as one character. */
bool same_name(const char *a, const char *b);

#endif
