#include "bench/io/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static char closers[16];
static int depth;
static bool empty; /* the innermost object or array has no member yet */

static void quote(const char *chars)
{
    putchar('"');
    for (const unsigned char *c = (const unsigned char *)chars; *c; c++) {
        if (*c < ' ')
            printf("\\u%04x", *c);
        else
            printf(*c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    }
    putchar('"');
}

static void start_member(const char *name)
{
    if (depth > 0)
        printf("%s\n%*s", empty ? "" : ",", 2 * depth, "");
    if (name) {
        quote(name);
        printf(": ");
    }
    empty = false;
}

static void open_bracket(const char *name, const char pair[2])
{
    start_member(name);
    putchar(pair[0]);
    closers[depth++] = pair[1];
    empty = true;
}

void json_object(const char *name)
{
    open_bracket(name, "{}");
}

void json_array(const char *name)
{
    open_bracket(name, "[]");
}

void json_close(void)
{
    depth--;
    if (!empty)
        printf("\n%*s", 2 * depth, "");
    printf("%c%s", closers[depth], depth ? "" : "\n");
    empty = false;
}

void json_string(const char *name, const char *value)
{
    start_member(name);
    if (value)
        quote(value);
    else
        printf("null");
}

void json_integer(const char *name, int64_t value)
{
    start_member(name);
    printf("%" PRId64, value);
}

void json_real(const char *name, double value)
{
    start_member(name);
    printf(isfinite(value) ? "%.6g" : "null", value);
}

void json_bool(const char *name, bool value)
{
    start_member(name);
    printf(value ? "true" : "false");
}

void json_integers(const char *name, const int64_t *values, int count)
{
    start_member(name);
    putchar('[');
    for (int i = 0; i < count; i++)
        printf("%s%" PRId64, i ? ", " : "", values[i]);
    putchar(']');
}

void json_reals(const char *name, const double *values, int count)
{
    start_member(name);
    putchar('[');
    for (int i = 0; i < count; i++)
        printf("%s%.6g", i ? ", " : "", values[i]);
    putchar(']');
}

/* A failure leaves the results so far readable. */
static void close_all(void)
{
    while (depth > 0)
        json_close();
}

void json_begin(const char *format, int version)
{
    atexit(close_all);
    json_object(NULL);
    json_string("format", format);
    json_integer("format_version", version);
    json_string("tilekey", tk_version());
    json_string("date", date_text().chars);
    json_object("machine");
    json_string("cpu", tk_cpu_name());
    json_integer("threads", tk_default_threads());
    for (int level = 1; level <= 3; level++)
        json_integer(text_of("l%d_bytes", level).chars, tk_cache_bytes(level));
    json_string("sort_isa", tk_sort_isa());
    json_array("isas");
    for (int i = 0; tk_isa_at(i); i++)
        json_string(NULL, tk_isa_at(i));
    json_close();
    json_close();
}
