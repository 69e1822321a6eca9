#include "bench/io/npy_header.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DAMAGED "its header is damaged"
#define OUR_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

static const struct {
    char kind;
    tk_dtype dtype;
} numpy_types[] = {
    {'f', TK_F16},    {'f', TK_F32},       {'f', TK_F64},        {'i', TK_INT8},   {'i', TK_INT16},
    {'i', TK_INT32},  {'i', TK_INT64},     {'u', TK_UINT8},      {'u', TK_UINT16}, {'u', TK_UINT32},
    {'u', TK_UINT64}, {'c', TK_COMPLEX64}, {'c', TK_COMPLEX128}, {'b', TK_BOOL},
};

/* Skips spaces, and then the token if it comes next. */
static bool accept(const char **at, const char *token)
{
    *at += strspn(*at, " \t\r\n");
    if (strncmp(*at, token, strlen(token)) != 0)
        return false;
    *at += strlen(token);
    return true;
}

static bool accept_string(const char **at, text *string)
{
    if (!accept(at, "'") && !accept(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end)
        return false;
    *string = text_of("%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static const char *parse_type(npy_header *h, const char **at)
{
    text descr;
    if (accept(at, "["))
        return "it holds a structured array, and only plain numbers are read";
    if (!accept_string(at, &descr) || !descr.chars[0])
        return DAMAGED;
    const char *code = descr.chars;
    h->swapped = strchr("<>", *code) && *code != OUR_ORDER;
    code += strchr("<>|=", *code) != NULL;
    if (*code == 'O')
        return "it holds pickled Python objects, which are never read; save an array of numbers";
    if (!*code || !strchr("fiucbV", *code))
        return "it holds strings, dates or the like, and only numbers are read";

    char *end;
    h->item_bytes = strtoll(code + 1, &end, 10);
    if (*end || h->item_bytes < 1)
        return DAMAGED;
    h->integers = *code == 'i' || *code == 'u';
    for (int i = 0; i < COUNT_OF(numpy_types); i++)
        if (numpy_types[i].kind == *code &&
            tk_dtype_about(numpy_types[i].dtype)->bytes == h->item_bytes)
            h->layout.dtype = numpy_types[i].dtype;
    /* ml_dtypes saves e5m2 as f1, its other 8-bit floats as V1, and bf16 as V2. */
    if (*code == 'f' && h->item_bytes == 1)
        h->layout.dtype = TK_E5M2;
    if (h->layout.dtype == TK_NO_DTYPE && (h->item_bytes > 2 || *code != 'V'))
        return "its elements are of a type and size that no operator takes";
    return NULL;
}

static const char *parse_lengths(npy_header *h, const char **at)
{
    if (!accept(at, "("))
        return DAMAGED;
    for (h->layout.rank = 0; !accept(at, ")"); accept(at, ",")) {
        if (!isdigit((unsigned char)**at))
            return DAMAGED;
        if (h->layout.rank == TK_MAX_RANK)
            return "it has more than 8 dimensions";
        char *end;
        errno = 0;
        h->layout.shape[h->layout.rank++] = strtoll(*at, &end, 10);
        if (errno)
            return "a length in its shape does not fit in 64 bits";
        *at = end + (*end == 'L'); /* Python 2's long */
    }
    return NULL;
}

static const char *parse_order(npy_header *h, const char **at)
{
    h->fortran = accept(at, "True");
    return h->fortran || accept(at, "False") ? NULL : DAMAGED;
}

const char *npy_parse_header(npy_header *header, const char *dictionary)
{
    static const struct {
        const char *name;
        const char *(*parse)(npy_header *, const char **);
    } keys[] = {{"descr", parse_type}, {"shape", parse_lengths}, {"fortran_order", parse_order}};

    *header = (npy_header){0};
    const char *at = dictionary;
    unsigned seen = 0;
    if (!accept(&at, "{"))
        return DAMAGED;
    for (; !accept(&at, "}"); accept(&at, ",")) {
        text name;
        if (!accept_string(&at, &name) || !accept(&at, ":"))
            return DAMAGED;
        int k = 0;
        while (k < COUNT_OF(keys) && strcmp(name.chars, keys[k].name) != 0)
            k++;
        const char *fault =
            k == COUNT_OF(keys) || seen >> k & 1 ? DAMAGED : keys[k].parse(header, &at);
        if (fault)
            return fault;
        seen |= 1U << k;
    }
    return seen == (1U << COUNT_OF(keys)) - 1 ? NULL : DAMAGED;
}

void npy_format_header(char *dictionary, size_t size, const tk_tensor *tensor)
{
    const tk_dtype_info *type = tk_dtype_about(tensor->dtype);
    const bool packed = type->elements > 1; /* and so written as its bytes */
    const int item = packed ? 1 : type->bytes;
    char kind = packed ? 'u' : 'V';
    for (int i = 0; i < COUNT_OF(numpy_types); i++)
        if (numpy_types[i].dtype == tensor->dtype)
            kind = numpy_types[i].kind;
    text lengths = {""};
    for (int d = 0; d < tensor->rank; d++)
        lengths = text_of("%s%" PRId64 ", ", lengths.chars,
                          d == tensor->rank - 1 && packed
                              ? tensor->shape[d] / type->elements * type->bytes
                              : tensor->shape[d]);
    snprintf(dictionary, size, "{'descr': '%c%c%d', 'fortran_order': %s, 'shape': (%s), }",
             item == 1 ? '|' : OUR_ORDER, kind, item, tensor->strided ? "True" : "False",
             lengths.chars);
}
