#include "bench/base/cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list values)
{
    fflush(stdout);
    fputs(isatty(STDERR_FILENO) ? "\r\033[Ktilekey: " : "tilekey: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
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

/* The number after `label` at the start of a line; -1 if there is none, or no such file. */
static int64_t number_in(const char *root, const char *path, const char *label)
{
    FILE *file = fopen(text_of("%s%s", root, path).chars, "r");
    int64_t number = -1;
    for (text line; file && number < 0 && fgets(line.chars, sizeof line.chars, file);) {
        char *start = line.chars + strlen(label), *end;
        if (strncmp(line.chars, label, strlen(label)) == 0) {
            const int64_t found = strtoll(start, &end, 10);
            number = end == start ? -1 : found;
        }
    }
    if (file)
        fclose(file);
    return number;
}

int64_t memory_to_spare(const char *root)
{
    static const char *const limits[] = {"/sys/fs/cgroup/memory.max",
                                         "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    const int64_t available = number_in(root, "/proc/meminfo", "MemAvailable:");
    const int64_t held = number_in(root, "/proc/self/status", "RssAnon:");
    int64_t spare = available >= 0 ? available * 1024
                                   : (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (int i = 0; i < COUNT_OF(limits); i++) {
        const int64_t limit = number_in(root, limits[i], ""),
                      left = limit - (held > 0 ? held * 1024 : 0);
        if (limit >= 0 && left < spare)
            spare = left > 0 ? left : 0;
    }
    return spare;
}

void *allocate_untouched(int64_t bytes)
{
    enum { LINE = 64, HUGE_PAGE = 2 << 20, WORTH_ASKING = 16 << 20 };
    /* The system would promise more than it has, and then kill us, or someone else, for using it.
     */
    if (bytes < 0 || (bytes >= WORTH_ASKING && bytes > memory_to_spare("")))
        die("this needs %s of memory, but the machine has %s to spare",
            bytes < 0 ? "more than 2^63 bytes" : size_text(bytes).chars,
            size_text(memory_to_spare("")).chars);
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : LINE, bytes ? (size_t)bytes : 1))
        die("could not allocate %s", size_text(bytes).chars);
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE)
        madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void *allocate(int64_t bytes)
{
    return memset(allocate_untouched(bytes), 0, (size_t)bytes);
}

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

int64_t tensor_bytes(const tk_tensor *tensor)
{
    const tk_dtype_info *type = tk_dtype_about(tensor->dtype);
    int64_t bytes = type->bytes;
    for (int d = 0; d < tensor->rank; d++)
        if (__builtin_mul_overflow(bytes, tensor->shape[d], &bytes))
            return -1;
    return bytes / type->elements;
}

text text_of(const char *format, ...)
{
    text result;
    va_list values;
    va_start(values, format);
    vsnprintf(result.chars, sizeof result.chars, format, values);
    va_end(values);
    return result;
}

text shape_text(const tk_tensor *tensor)
{
    text result = {""};
    for (int d = 0; d < tensor->rank; d++)
        result = text_of("%s%s%" PRId64, result.chars, d ? "x" : "", tensor->shape[d]);
    return result;
}

text size_text(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    return text_of("%.4g %s", value, units[unit]);
}

text time_text(double seconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = seconds * 1e9;
    int unit = 0;
    for (; value >= 999.5 && unit < COUNT_OF(units) - 1; unit++)
        value /= 1000;
    return text_of("%.*f %s", value < 9.995 ? 2 : value < 99.95, value, units[unit]);
}

bool same_name(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (*a != *b && !(strchr("-_", *a) && strchr("-_", *b)))
            return false;
    return *a == *b;
}
