#include "kernels/shared/index.h"

#include "tiling/base/error.h"

tk_status tk_check_row_numbers(const char *numbers, tk_dtype dtype, const loops *walk, int tensor,
                               const char *owner, int64_t rows, tk_error *error)
{
    if (dtype == TK_NO_DTYPE)
        return TK_OK;
    cursor at;
    cursor_seek(&at, walk, 0);
    for (int64_t i = 0; i < walk->count; i++, cursor_advance(&at, walk, 1)) {
        const int64_t row = read_index(numbers + at.offset[tensor], dtype);
        if (row < 0 || row >= rows)
            return FAIL(error, TK_ERROR_INDEX,
                        "rows[%" PRId64 "] is %" PRId64 ", but %s has %" PRId64
                        " rows, counted from 0",
                        i, row, owner, rows);
    }
    return TK_OK;
}

tk_status tk_check_index_matrix(const char *start, const operand *o, const char *name, int64_t rows,
                                int64_t columns, int64_t limit, const char *what, tk_error *error)
{
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            if ((uint64_t)index_at(start, o, i, j) >= (uint64_t)limit)
                return FAIL(error, TK_ERROR_INDEX,
                            "%s has %" PRId64 " for token %" PRId64 ", but there are %" PRId64
                            " %s",
                            name, index_at(start, o, i, j), i, limit, what);
    return TK_OK;
}
