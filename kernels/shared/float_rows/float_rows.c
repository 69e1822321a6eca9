#include "kernels/shared/float_rows/float_rows.h"

#include "kernels/shared/strided_copy.h"

static int64_t piece_length(int64_t stride, int64_t size, int64_t count)
{
    return stride == size ? count : min64(count, COPY_TILE_BYTES / 4);
}

void tk_read_floats(const float_row_stages *stages, float *to, const char *from, tk_dtype dtype,
                    int64_t stride, int64_t count)
{
    const int64_t size = dtype_bytes(dtype);
    copy_tile tile;
    for (int64_t at = 0, n; at < count; at += n) {
        n = piece_length(stride, size, count - at);
        stages->widen(to + at, copy_in(&tile, from + at * stride, stride, size, n), dtype, n);
    }
}

void tk_write_floats(const float_row_stages *stages, char *to, tk_dtype dtype, int64_t stride,
                     const float *from, int64_t count)
{
    const int64_t size = dtype_bytes(dtype);
    copy_tile tile;
    for (int64_t at = 0, n; at < count; at += n) {
        n = piece_length(stride, size, count - at);
        stages->narrow(copy_dst(&tile, to + at * stride, stride, size), dtype, from + at, n);
        copy_out(&tile, to + at * stride, stride, size, n);
    }
}
