/* dequantize's stages, and the table from its keys to them. */
#include "tiling/ops/dequantize.h"

#include "kernels/shared/scaled_rows/row_loop.h"

INLINE void dequantise(tk_dtype q, bool shifted, tk_dtype out, scaled_run run)
{
    EACH_SCALED_STEP(run, 1, dtype_bytes(out), shifted, {
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++) {
            v[k] = decode_bytes(q, src, k);
            if (shifted)
                v[k] -= widen(TK_F32, zero_points, k);
            else if (q == TK_UINT8)
                v[k] -= 128.0f;
            v[k] *= widen(TK_F32, scales, k);
        }
        vu8 results[4];
        narrow(out, v, results);
        step_write_ahead(dst, results, dtype_bytes(out), s, streaming);
    });
}

/* ---- One list makes both the functions and the table's rows ---- */

#define EACH_CACHE(X, out) X(INT8, out) X(E4M3FN, out) X(E5M2, out) X(HIFLOAT8, out) X(UINT8, out)
#define EACH_KERNEL(X) EACH_CACHE(X, F32) EACH_CACHE(X, F16) EACH_CACHE(X, BF16)

#define STAGE(q, out)                                  \
    static void q##_to_##out(const scaled_run *run)    \
    {                                                  \
        if (run->zero_points)                          \
            dequantise(TK_##q, true, TK_##out, *run);  \
        else                                           \
            dequantise(TK_##q, false, TK_##out, *run); \
    }
EACH_KERNEL(STAGE)

extern const driver tk_dequantize_driver;

#define ROW_AS(q, codes, out)                                 \
    {DEQUANTIZE_KEY(TK_##q, TK_##out), &tk_dequantize_driver, \
     &(const scaled_rows_stages){codes##_to_##out, &FOR_TARGET(scaled_rows_tools)}},
#define ROW(q, out) ROW_AS(q, q, out)
#define PACKED_ROWS(out) ROW_AS(INT4, INT8, out) ROW_AS(Q8_0, INT8, out) ROW_AS(Q8_K, INT8, out)
static const kernel kernels[] = {EACH_KERNEL(ROW) PACKED_ROWS(F32) PACKED_ROWS(F16)
                                     PACKED_ROWS(BF16)};

const kernel_table FOR_TARGET(dequantize) = {DEQUANTIZE_KEY(63, 63), kernels, COUNT_OF(kernels)};
