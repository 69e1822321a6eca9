/* quant_update_scatter's stages, and the table from its keys to them. */
#include "tiling/ops/quant_update_scatter.h"

#include "kernels/quant_update_scatter/blocks.h"
#include "kernels/quant_update_scatter/scatter_stages.h"
#include "kernels/shared/scaled_rows/row_loop.h"
#include "kernels/vector/absmax.h"

enum { DIVIDE, MULTIPLY };

INLINE void quantise(tk_dtype updates, int scaling, bool shifted, tk_dtype var, tk_round_mode mode,
                     scaled_run run)
{
    EACH_SCALED_STEP(run, dtype_bytes(updates), 1, shifted, {
        vf32 v[4];
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vf32 u = widen(updates, src, k);
            const vf32 scale = widen(TK_F32, scales, k);
            v[k] = scaling == MULTIPLY ? u * scale : u / scale;
            if (shifted)
                v[k] += widen(TK_F32, zero_points, k);
        }
        write_bytes(var, dst, encode_bytes(var, mode, v), s, streaming);
    });
}

INLINE void convert(tk_dtype updates, tk_dtype var, scaled_run run)
{
    spare room;
    for (int64_t row = 0; row < run.rows; row++) {
        EACH_STEP(s, run.count, STEP, {
            const void *src =
                step_source(&room, run.src + row * run.src_stride, dtype_bytes(updates), s);
            prefetch(TO_L2, (const void *)run.prefetch_at,
                     row * run.prefetch_stride + s.at * dtype_bytes(updates),
                     STEP * dtype_bytes(updates));
            vf32 v[4];
            UNROLLED
            for (int k = 0; k < 4; k++)
                v[k] = widen(updates, src, k);
            vu8 results[4];
            narrow(var, v, results);
            step_write_ahead(run.dst + row * run.dst_stride, results, dtype_bytes(var), s, false);
        });
    }
}

/* Nearly every model's heads have one of two sizes, which spares those the loop within a row. */
INLINE void measure(tk_dtype updates, int32_t *absmax, const char *src, int64_t stride,
                    int64_t rows, int64_t count)
{
    for (int64_t row = 0; row < rows; row += LANES) {
        const char *first = src + row * stride;
        vu8_store(absmax + row, 0,
                  (vu8)(count == 128  ? absmax_of(updates, first, stride, rows - row, 128)
                        : count == 64 ? absmax_of(updates, first, stride, rows - row, 64)
                                      : absmax_of(updates, first, stride, rows - row, count)));
    }
}

#define MEASURE(updates)                                                                          \
    static void measure_##updates(int32_t *absmax, const char *src, int64_t stride, int64_t rows, \
                                  int64_t count)                                                  \
    {                                                                                             \
        measure(TK_##updates, absmax, src, stride, rows, count);                                  \
    }
MEASURE(F32)
MEASURE(F16)
MEASURE(BF16)

/* ---- One list makes both the functions and the table's rows ---- */

// clang-format off
#define EACH_ENCODER(X, ...) \
    X(INT8, EVEN, __VA_ARGS__) X(E4M3FN, EVEN, __VA_ARGS__) X(E5M2, EVEN, __VA_ARGS__) \
    X(HIFLOAT8, AWAY, __VA_ARGS__) X(HIFLOAT8, HYBRID, __VA_ARGS__)
#define EACH_SCALING(X, updates) EACH_ENCODER(X, updates, DIVIDE) EACH_ENCODER(X, updates, MULTIPLY)
#define EACH_KERNEL(X) EACH_SCALING(X, BF16) EACH_SCALING(X, F16) EACH_SCALING(X, F32)
#define EACH_UNSCALED(X, updates) \
    X(F16, updates) X(BF16, updates) X(F32, updates) X(Q8_0, updates) X(Q4_0, updates)
#define EACH_UNSCALED_KERNEL(X) EACH_UNSCALED(X, BF16) EACH_UNSCALED(X, F16) EACH_UNSCALED(X, F32)
// clang-format on

#define STAGE(var, mode, updates, scaling)                                           \
    static void updates##_##scaling##_##var##_##mode(const scaled_run *run)          \
    {                                                                                \
        if (run->zero_points)                                                        \
            quantise(TK_##updates, scaling, true, TK_##var, TK_ROUND_##mode, *run);  \
        else                                                                         \
            quantise(TK_##updates, scaling, false, TK_##var, TK_ROUND_##mode, *run); \
    }
EACH_KERNEL(STAGE)

#define UNSCALED_STAGE(var, updates)                       \
    static void updates##_to_##var(const scaled_run *run)  \
    {                                                      \
        if (FLOAT_DTYPES >> TK_##var & 1)                  \
            convert(TK_##updates, TK_##var, *run);         \
        else                                               \
            quantise_blocks(TK_##updates, TK_##var, *run); \
    }
EACH_UNSCALED_KERNEL(UNSCALED_STAGE)

#define UNSCALED_ENTRY(var, updates) \
    [TK_##var] = {{updates##_to_##var, &FOR_TARGET(scaled_rows_tools)}, unscaled_##updates},
static const scatter_stages unscaled_F32[DTYPE_END] = {EACH_UNSCALED(UNSCALED_ENTRY, F32)};
static const scatter_stages unscaled_F16[DTYPE_END] = {EACH_UNSCALED(UNSCALED_ENTRY, F16)};
static const scatter_stages unscaled_BF16[DTYPE_END] = {EACH_UNSCALED(UNSCALED_ENTRY, BF16)};

extern const driver tk_quant_update_scatter_driver;

#define ROW(var, mode, updates, scaling)                            \
    {SCATTER_KEY(TK_##var, TK_##updates, TK_ROUND_##mode, scaling), \
     &tk_quant_update_scatter_driver,                               \
     &(const scatter_stages){{updates##_##scaling##_##var##_##mode, \
                              &FOR_TARGET(scaled_rows_tools), measure_##updates}}},
#define UNSCALED_ROW(var, updates)                                                                \
    {SCATTER_KEY(TK_##var, TK_##updates, TK_ROUND_EVEN, DIVIDE), &tk_quant_update_scatter_driver, \
     &unscaled_##updates[TK_##var]},
static const kernel kernels[] = {EACH_KERNEL(ROW) EACH_UNSCALED_KERNEL(UNSCALED_ROW)};

const kernel_table FOR_TARGET(quant_update_scatter) = {SCATTER_KEY(63, 63, 3, 1), kernels,
                                                       COUNT_OF(kernels)};
