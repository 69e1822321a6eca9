/* Writes JSON to standard output. A name is NULL inside an array. */
#ifndef BENCH_IO_JSON_H
#define BENCH_IO_JSON_H

#include "bench/base/text.h"

/* Opens the top object, with the format's name and version, the library's version, the date and
 * the machine. */
void json_begin(const char *format, int version);

void json_object(const char *name);
void json_array(const char *name);
void json_close(void);

void json_string(const char *name, const char *value); /* null if the value is NULL */
void json_integer(const char *name, int64_t value);
void json_real(const char *name, double value);
void json_bool(const char *name, bool value);
void json_integers(const char *name, const int64_t *values, int count);
void json_reals(const char *name, const double *values, int count); /* they are finite */

#endif
