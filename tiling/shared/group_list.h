/* A group list: consecutive runs of rows, as running totals or as counts. */
#ifndef TILING_SHARED_GROUP_LIST_H
#define TILING_SHARED_GROUP_LIST_H

#include <stdbool.h>

#include "tilekey/core.h"

typedef struct group_layout {
    tk_dtype dtype; /* TK_NO_DTYPE: one group has every row */
    bool are_counts;
    int64_t count, stride;
} group_layout;

#endif
