#include "bench/base/errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *error_context;

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list values)
{
    fflush(stdout);
    fputs(isatty(STDERR_FILENO) ? "\r\033[Ktilekey: " : "tilekey: ", stderr);
    if (error_context)
        fprintf(stderr, "%s: ", error_context);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
}

void caution(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    complain(format, values);
    va_end(values);
}

void die(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    complain(format, values);
    va_end(values);
    exit(EXIT_FAILURE);
}

void die_of_usage(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    complain(format, values);
    va_end(values);
    exit(EXIT_USAGE);
}

void must(tk_status status, const tk_error *error)
{
    if (status != TK_OK)
        die("%s", error->message);
}
