/* Ending the command with a message. */
#ifndef BENCH_BASE_ERRORS_H
#define BENCH_BASE_ERRORS_H

#include "tilekey/core.h"

enum { EXIT_USAGE = 2 };

/* Print "tilekey: ..." and exit: with 1, and for a mistake on the command line with EXIT_USAGE. */
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
__attribute__((noreturn, format(printf, 1, 2))) void die_of_usage(const char *format, ...);

/* Later messages start with this, such as a file and a line, until it is NULL again. */
extern const char *error_context;

__attribute__((format(printf, 1, 2))) void caution(const char *format, ...);

/* Exits with the library's sentence unless the status is TK_OK. */
void must(tk_status status, const tk_error *error);

#endif
