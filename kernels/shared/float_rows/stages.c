/* Runs of floats to and from f32. */
#include "kernels/shared/float_rows/float_rows.h"
#include "kernels/vector/convert.h"

INLINE void widen_run(tk_dtype dtype, float *to, const void *from, int64_t count)
{
    spare room;
    EACH_STEP(s, count, LANES, {
        const vu8 v = (vu8)widen(dtype, step_source(&room, from, dtype_bytes(dtype), s), 0);
        step_write(to, &v, 4, s, false);
    });
}

static void widen_any(float *to, const void *from, tk_dtype dtype, int64_t count)
{
    if (dtype == TK_F32)
        memcpy(to, from, (size_t)count * sizeof *to);
    else if (dtype == TK_F16)
        widen_run(TK_F16, to, from, count);
    else
        widen_run(TK_BF16, to, from, count);
}

INLINE void narrow_run(tk_dtype dtype, void *to, const float *from, int64_t count)
{
    spare room;
    EACH_STEP(s, count, STEP, {
        const void *values = step_source(&room, from, 4, s);
        vf32 v[4];
        vu8 results[4];
        UNROLLED
        for (int k = 0; k < 4; k++)
            v[k] = widen(TK_F32, values, k);
        narrow(dtype, v, results);
        step_write(to, results, dtype_bytes(dtype), s, false);
    });
}

static void narrow_any(void *to, tk_dtype dtype, const float *from, int64_t count)
{
    if (dtype == TK_F32)
        narrow_run(TK_F32, to, from, count);
    else if (dtype == TK_F16)
        narrow_run(TK_F16, to, from, count);
    else
        narrow_run(TK_BF16, to, from, count);
}

const float_row_stages FOR_TARGET(float_rows) = {widen_any, narrow_any};
