#include "kernels/shared/index.h"

#include "tiling/base/error.h"

/* The place of the first index that is not from 0 up to `limit`, or -1. */
static int64_t find_stray(int64_t *index, const char *start, tk_dtype dtype, const loops *walk,
                          int tensor, int64_t limit)
{
    if (dtype == TK_NO_DTYPE || walk->count == 0)
        return -1;
    cursor at;
    cursor_seek(&at, walk, 0);
    for (int64_t i = 0; i < walk->count; i++, cursor_advance(&at, walk, 1)) {
        *index = read_index(start + at.offset[tensor], dtype);
        if ((uint64_t)*index >= (uint64_t)limit)
            return i;
    }
    return -1;
}

tk_status tk_check_row_numbers(const char *numbers, tk_dtype dtype, const loops *walk, int tensor,
                               const char *owner, int64_t rows, tk_error *error)
{
    int64_t row;
    const int64_t place = find_stray(&row, numbers, dtype, walk, tensor, rows);
    if (place < 0)
        return TK_OK;
    return FAIL(error, TK_ERROR_INDEX,
                "rows[%" PRId64 "] is %" PRId64 ", but %s has %" PRId64 " rows, counted from 0",
                place, row, owner, rows);
}

tk_status tk_check_index_matrix(const char *start, const operand *o, const char *name, int64_t rows,
                                int64_t columns, int64_t limit, const char *what, tk_error *error)
{
    loops walk;
    loops_clear(&walk);
    loops_add(&walk, (loop){rows, {o->stride[0]}});
    loops_add(&walk, (loop){columns, {o->stride[1]}});
    int64_t index;
    const int64_t place = find_stray(&index, start, o->dtype, &walk, 0, limit);
    if (place < 0)
        return TK_OK;
    return FAIL(error, TK_ERROR_INDEX,
                "%s has %" PRId64 " for token %" PRId64 ", but there are %" PRId64 " %s", name,
                index, place / columns, limit, what);
}
