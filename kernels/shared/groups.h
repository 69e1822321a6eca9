/* Checking a group list, and walking it. */
#ifndef KERNELS_SHARED_GROUPS_H
#define KERNELS_SHARED_GROUPS_H

#include "kernels/kernel.h"
#include "kernels/shared/index.h"
#include "tiling/shared/group_list.h"

/* `owner` names the tensor whose rows are grouped. */
tk_status tk_check_groups(const group_layout *groups, const char *list, const char *owner,
                          int64_t rows, tk_error *error);

typedef struct group_cursor {
    int64_t group; /* the number of groups, once past the last */
    int64_t end;   /* the first row of the next */
} group_cursor;

#define BEFORE_ALL_GROUPS ((group_cursor){-1, 0})

/* Moves on to a row's group, and says whether that is another. */
static inline bool find_group(group_cursor *at, const group_layout *groups, const char *list,
                              int64_t row)
{
    const bool moves = row >= at->end;
    while (row >= at->end) {
        if (++at->group == groups->count || groups->dtype == TK_NO_DTYPE)
            at->end = INT64_MAX;
        else
            at->end = read_index(list + at->group * groups->stride, groups->dtype) +
                      (groups->are_counts ? at->end : 0);
    }
    return moves;
}

#endif
