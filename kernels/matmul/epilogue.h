/* Writing sums to y, with the outputs' scales and the bias. */
#ifndef KERNELS_MATMUL_EPILOGUE_H
#define KERNELS_MATMUL_EPILOGUE_H

#include "kernels/matmul/matmul_stages.h"
#include "kernels/vector/convert.h"

INLINE void write_sums(tk_dtype dtype, epilogue e)
{
    for (int64_t r = 0; r < e.rows; r++) {
        const float *sums = e.sums + r * STRIP;
        char *y = e.y[r] + e.y_offset;
        EACH_STEP_ONCE(s, e.columns, STEP, {
            vf32 v[4];
            vu8 results[4];
            UNROLLED
            for (int k = 0; k < 4; k++) {
                v[k] = widen(TK_F32, sums + s.at, k);
                if (e.scales)
                    v[k] =
                        v[k] * widen(TK_F32, e.scales + s.at, k) + widen(TK_F32, e.bias + s.at, k);
            }
            narrow(dtype, v, results);
            step_write(y, results, dtype_bytes(dtype), s, false);
        });
    }
}

static void write_any(const epilogue *e, tk_dtype dtype)
{
    if (dtype == TK_F32)
        write_sums(TK_F32, *e);
    else if (dtype == TK_F16)
        write_sums(TK_F16, *e);
    else
        write_sums(TK_BF16, *e);
}

#endif
