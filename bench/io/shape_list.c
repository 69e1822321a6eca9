#include "bench/io/shape_list.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"
#include "bench/base/parse.h"

enum { MAX_FILE_BYTES = 1 << 20 };
#define MAX_LENGTH (INT64_C(1) << 56)
#define PADDING " \t\"'[]()"

static char *read_text(const char *path)
{
    FILE *file = fopen(path, "rb");
    char *chars = allocate_untouched(MAX_FILE_BYTES + 1);
    const size_t length = file ? fread(chars, 1, MAX_FILE_BYTES, file) : 0;
    if (!file || ferror(file))
        die("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    chars[length] = '\0';
    if (strlen(chars) < length)
        die("cannot read %s: it is not UTF-8 text; save it as CSV UTF-8", path);
    if (length == MAX_FILE_BYTES)
        die("cannot read %s: it is 1 MiB or more", path);
    return chars;
}

/* Lengths are parted by a comma, a semicolon, an x or space. Returns NULL, or what is wrong. A line
 * uses one of them throughout, so that "4;1,024" is not taken for three lengths. */
static const char *parse_line(tk_tensor *shape, const char *at)
{
    int separator = 0;
    for (shape->rank = 0; *(at += strspn(at, PADDING)) && at[strspn(at, PADDING ",;")];) {
        if (shape->rank > 0) {
            const int here = strchr(",;xX", *at) ? tolower((unsigned char)*at++) : ' ';
            if (separator && here != separator)
                return "its separators are mixed, or a number has a thousands mark";
            separator = here;
            at += strspn(at, PADDING);
        }
        char *end = NULL;
        const int64_t length = isdigit((unsigned char)*at) ? strtoll(at, &end, 10) : -1;
        const size_t zeros = end && *end == '.' ? strspn(end + 1, "0") : 0;
        const bool padded = end && at[0] == '0' && end - at > 1;
        if (zeros == 1 || zeros == 2) /* as floats are saved; three may follow a thousands mark */
            end += 1 + zeros;
        if (!end || length > MAX_LENGTH || (*end && !strchr(PADDING ",;xX", *end)))
            return "each length must be a whole number, up to 2^56";
        if (shape->rank > 0 && at[-1] == '"' && *end == ',')
            return "a quoted number has a thousands mark";
        if (padded)
            return "a length starts with 0, as if after a thousands mark";
        if (shape->rank == TK_MAX_RANK)
            return "it has more than 8 lengths";
        shape->shape[shape->rank++] = length;
        at = end;
    }
    return NULL;
}

/* Whether a # starts what a spreadsheet puts in a cell that it could not work out: #N/A, #REF!. */
static bool is_failed_cell(const char *hash)
{
    const char *end = hash + 1 + strspn(hash + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return isupper((unsigned char)hash[1]) && end - hash > 2 &&
           (memchr(hash, '/', (size_t)(end - hash)) || (*end && strchr("!?,;\t", *end)));
}

/* Drops the comment, and makes each multiplication sign an x. */
static void tidy(char *line)
{
    char *hash = strchr(line, '#');
    if (hash && !is_failed_cell(hash))
        *hash = '\0';
    for (char *sign; (sign = strstr(line, "\u00D7"));)
        sign[0] = 'x', sign[1] = ' ';
}

/* A title or a heading has words, and no cell that starts with a digit. */
static bool is_heading(const char *line)
{
    for (const char *cell = line; *cell; cell += *cell != '\0') {
        cell += strspn(cell, PADDING "-+.#");
        if (isdigit((unsigned char)*cell))
            return false;
        cell += strcspn(cell, ",;\t");
    }
    return line[strspn(line, PADDING ",;")] != '\0';
}

/* pandas writes its row numbers first, under no name; and numbers the columns that have none. */
static bool heads_an_index(const char *line, bool heading)
{
    line += strncmp(line, "\"\"", 2) == 0 ? 2 : strncmp(line, "Unnamed: 0", 10) == 0 ? 10 : 0;
    return *line && strchr(",;\t", *line) && (heading || (line[1] == '0' && line[2] == *line));
}

int read_shapes(tk_tensor *shapes, int *lines, int most, const char *path)
{
    char *chars = read_text(path), *next = chars + (strncmp(chars, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    int count = 0;
    bool indexed = false;
    for (int number = 1; *next; number++) {
        char *line = next;
        next += strcspn(next, "\r\n");
        char *end = next;
        next += strncmp(next, "\r\n", 2) == 0 ? 2 : *next != '\0';
        *end = '\0';
        tidy(line);

        if (count == 0 && (is_heading(line) || heads_an_index(line, false))) {
            indexed = heads_an_index(line, is_heading(line));
            if (!indexed && strpbrk(line, "0123456789"))
                caution("%s: line %d is \"%.40s\", which is taken for a heading", path, number,
                        line);
            continue;
        }
        const char *mark = indexed ? strpbrk(line, ",;\t") : NULL;
        tk_tensor shape = {0};
        const char *fault = parse_line(&shape, mark ? mark + 1 : line);
        if (!fault && mark && shape.rank == 0 && line[strspn(line, PADDING ",;")])
            fault = "it has a row's number and no lengths";
        if (fault || (shape.rank > 0 && count == most))
            die("%s: line %d is \"%.40s\": %s", path, number, line,
                fault ? fault : text_of("at most %d shapes are read", most).chars);
        if (shape.rank > 0) {
            lines[count] = number;
            shapes[count++] = shape;
        }
    }
    free(chars);
    if (count == 0)
        die("%s has no shapes", path);
    return count;
}

typedef struct span {
    int64_t first, last;
} span;

static span parse_span(const char *chars, int64_t otherwise, const char *name)
{
    if (!chars)
        return (span){otherwise, otherwise};
    const char *dots = *chars ? strpbrk(chars + 1, ".-") : NULL;
    if (dots && *dots == '.' && dots[1] != '.')
        dots = NULL;
    const int64_t first = parse_integer(
        dots ? text_of("%.*s", (int)(dots - chars), chars).chars : chars, 1, MAX_LENGTH, name);
    return (span){first, dots
                             ? parse_integer(dots + (*dots == '.' ? 2 : 1), first, MAX_LENGTH, name)
                             : first};
}

/* The range's end is always included. */
static int64_t doubled(int64_t length, span s)
{
    return length == s.last ? -1 : 2 * length < s.last ? 2 * length : s.last;
}

int vary_shape(tk_tensor *shapes, tk_tensor base, const char *rows, const char *columns)
{
    if (rows && columns && base.rank < 2)
        die_of_usage("--rows and --columns together need a --shape of two lengths or more");
    const span down = parse_span(rows, base.shape[0], "rows");
    const span across = parse_span(columns, base.shape[base.rank - 1], "columns");
    int count = 0;
    for (int64_t row = down.first; row >= 0; row = doubled(row, down)) {
        for (int64_t column = across.first; column >= 0; column = doubled(column, across)) {
            base.shape[0] = row;
            if (columns)
                base.shape[base.rank - 1] = column;
            shapes[count++] = base;
        }
    }
    return count;
}
