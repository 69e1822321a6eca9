#include "bench/base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "bench/base/errors.h"

int64_t parse_integer(const char *chars, int64_t least, int64_t most, const char *name)
{
    char *end;
    errno = 0;
    const int64_t value = strtoll(chars, &end, 10);
    if (end == chars || *end || errno || value < least || value > most)
        die_of_usage("--%s is \"%s\", but it must be a whole number from %" PRId64 " to %" PRId64,
                     name, chars, least, most);
    return value;
}

int64_t parse_size(const char *chars, const char *name)
{
    static const char units[] = "KMG";
    char *end;
    double value = strtod(chars, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        value *= (double)(INT64_C(1) << 10 * (unit - units + 1));
        end += 1 + (end[1] == 'i');
    }
    end += *end == 'B' || *end == 'b';
    if (*end || !(value >= 1 && value <= 0x1p40))
        die_of_usage("--%s is \"%s\", but it must be a size such as 4096, 48K or 1.25M", name,
                     chars);
    return (int64_t)value;
}

tk_dtype parse_dtype(const char *chars, const char *name)
{
    const tk_dtype dtype = tk_dtype_named(chars);
    if (dtype != TK_NO_DTYPE)
        return dtype;
    text known = {""};
    for (int d = 1; tk_dtype_about((tk_dtype)d); d++)
        known = text_of("%s %s", known.chars, tk_dtype_about((tk_dtype)d)->name);
    die_of_usage("--%s names the dtype \"%s\", but the dtypes are:%s", name, chars, known.chars);
}

const char *parse_shape(const char *chars, tk_tensor *tensor, const char *name)
{
    const char *at = chars;
    for (tensor->rank = 0; *at && *at != ':'; tensor->rank++) {
        if (tensor->rank > 0 && strchr(chars, ',') && strchr("xX", *at))
            die_of_usage(
                "--%s has the shape \"%s\", whose separators are mixed; leave out thousands marks",
                name, chars);
        const bool separated = tensor->rank == 0 || strchr("xX,", *at++);
        char *end = NULL;
        errno = 0;
        if (separated && isdigit((unsigned char)*at) && tensor->rank < TK_MAX_RANK)
            tensor->shape[tensor->rank] = strtoll(at, &end, 10);
        if (!end || errno)
            die_of_usage(
                "--%s has the shape \"%s\", but a shape is up to %d lengths, as in 32x4096", name,
                chars, TK_MAX_RANK);
        at = end;
    }
    return at;
}

bool same_name(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b) &&
            !(strchr("-_", *a) && strchr("-_", *b)))
            return false;
    return *a == *b;
}

text choices_text(const tk_choice *choices)
{
    text names = {""};
    for (const tk_choice *c = choices; c->name; c++)
        names = text_of("%s%s%s", names.chars, c == choices ? "" : "|", c->name);
    return names;
}

int32_t parse_choice(const char *chars, const tk_choice *choices, const char *name)
{
    for (const tk_choice *c = choices; c->name; c++)
        if (same_name(chars, c->name))
            return c->value;
    die_of_usage("--%s is \"%s\", but it must be %s", name, chars, choices_text(choices).chars);
}

int64_t parse_bandwidth(const char *chars, const char *name)
{
    char *end;
    const double value = strtod(chars, &end);
    end += *end == ' ';
    if (!(value >= 0.001 && value <= 1e6) ||
        (*end && !same_name(end, "G") && !same_name(end, "GB") && !same_name(end, "GB/s")))
        die_of_usage("--%s is \"%s\", but it must be gigabytes a second, such as 204.8", name,
                     chars);
    return (int64_t)(value * 1e9);
}
