/* Rows of floats, in any dtype and with any stride, to and from contiguous f32. */
#ifndef KERNELS_SHARED_FLOAT_ROWS_FLOAT_ROWS_H
#define KERNELS_SHARED_FLOAT_ROWS_FLOAT_ROWS_H

#include "kernels/kernel.h"

typedef struct float_row_stages {
    void (*widen)(float *to, const void *from, tk_dtype dtype, int64_t count);
    void (*narrow)(void *to, tk_dtype dtype, const float *from, int64_t count);
} float_row_stages;

/* Strides are in bytes. */
void tk_read_floats(const float_row_stages *stages, float *to, const char *from, tk_dtype dtype,
                    int64_t stride, int64_t count);
void tk_write_floats(const float_row_stages *stages, char *to, tk_dtype dtype, int64_t stride,
                     const float *from, int64_t count);

#endif
