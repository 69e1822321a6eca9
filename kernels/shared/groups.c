#include "kernels/shared/groups.h"

tk_status tk_check_groups(const group_layout *groups, const char *list, const char *owner,
                          int64_t rows, tk_error *error)
{
    int64_t end = 0;
    for (int64_t g = 0; groups->dtype != TK_NO_DTYPE && g < groups->count; g++) {
        const int64_t entry = read_index(list + g * groups->stride, groups->dtype);
        const int64_t least = groups->are_counts ? 0 : end;
        const int64_t most = rows - (groups->are_counts ? end : 0);
        if (entry < least || entry > most)
            return FAIL(error, TK_ERROR_INDEX,
                        "group_index[%" PRId64 "] is %" PRId64
                        ", but as a %s it must be from %" PRId64 " to %" PRId64 ": %s has %" PRId64
                        " rows, and earlier groups take %" PRId64,
                        g, entry, groups->are_counts ? "count" : "running total", least, most,
                        owner, rows, end);
        end = groups->are_counts ? end + entry : entry;
    }
    return TK_OK;
}
