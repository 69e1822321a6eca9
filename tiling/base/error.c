#include "tiling/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *tk_status_text(tk_status status)
{
    switch (status) {
    case TK_OK:
        return "success";
    case TK_ERROR_ARGUMENT:
        return "an argument is missing or not allowed";
    case TK_ERROR_DTYPE:
        return "a dtype is not allowed";
    case TK_ERROR_SHAPE:
        return "the shapes do not fit";
    case TK_ERROR_SIZE:
        return "a size overflows";
    case TK_ERROR_INDEX:
        return "an index is out of range";
    case TK_ERROR_OVERLAP:
        return "an output may overlap";
    case TK_ERROR_WORKSPACE:
        return "the workspace is too small";
    case TK_ERROR_UNSUPPORTED:
        return "the target or split cannot be used";
    case TK_ERROR_MEMORY:
        return "out of memory";
    }
    return "an unknown status";
}

void tk_report(tk_error *error, tk_status status, const char *format, ...)
{
    if (!error)
        return;
    va_list values;
    va_start(values, format);
    vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
    error->status = status;
}

void tk_blame(tk_error *error, const char *subject)
{
    if (!error)
        return;
    const tk_error cause = *error;
    tk_report(error, cause.status, "%s: %s", subject, cause.message);
}

void tk_phrase_add(phrase *list, const char *item)
{
    const size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? ", " : "", item);
}

phrase tk_shape_phrase(int rank, const int64_t *shape)
{
    /* Eight lengths of twenty characters fit. */
    phrase result = {"["};
    size_t used = 1;
    for (int d = 0; d < rank; d++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64,
                                 d ? ", " : "", shape[d]);
    result.text[used] = ']';
    return result;
}
