#include "tiling/base/dtype.h"

#include <string.h>

const tk_dtype_info *tk_dtype_about(tk_dtype dtype)
{
    return dtype > TK_NO_DTYPE && (unsigned)dtype < DTYPE_END ? &dtype_table[dtype] : NULL;
}

tk_dtype tk_dtype_named(const char *name)
{
    for (int d = 1; name && d < DTYPE_END; d++)
        if (strcmp(name, dtype_table[d].name) == 0 || strcmp(name, dtype_table[d].long_name) == 0)
            return (tk_dtype)d;
    return TK_NO_DTYPE;
}
