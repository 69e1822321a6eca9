/* Errors as sentences. */
#ifndef TILING_BASE_ERROR_H
#define TILING_BASE_ERROR_H

#include <inttypes.h>

#include "tilekey/core.h"

/* Fills `error`, if there is one. */
__attribute__((cold, format(printf, 3, 4))) void tk_report(tk_error *error, tk_status status,
                                                           const char *format, ...);

#define FAIL(error, status, ...) (tk_report(error, status, __VA_ARGS__), status)

#define TRY(expression)                       \
    do {                                      \
        const tk_status tried = (expression); \
        if (tried != TK_OK)                   \
            return tried;                     \
    } while (0)

/* Puts "subject: " before the sentence. */
__attribute__((cold)) void tk_blame(tk_error *error, const char *subject);

/* Part of a sentence, returned by value so that it can be built among the arguments of FAIL. */
typedef struct phrase {
    char text[192];
} phrase;

/* "[2, 3]" */
phrase tk_shape_phrase(int rank, const int64_t *shape);

/* Adds an item to a list that is separated by commas. */
void tk_phrase_add(phrase *list, const char *item);

#endif
