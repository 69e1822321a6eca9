/* The way back from tk_quantize or from a cache: out = (q - zero_points) * scales, in f32, narrowed
 * once. Without zero points, uint8's is 128. q8_0 and q8_K hold their own scales, and take none. */
#ifndef TILEKEY_DEQUANTIZE_H
#define TILEKEY_DEQUANTIZE_H

#include "plan.h"

typedef struct tk_dequantize_args {
    size_t size;        /* sizeof(tk_dequantize_args) */
    const tk_tensor *q; /* int8, uint8, int4, e4m3fn, e5m2, hifloat8, q8_0, q8_K: rank 1 to 8 */

    /* Each has as many elements as the last dimension, or one. */
    const tk_tensor *scales;      /* f32, f16, bf16 */
    const tk_tensor *zero_points; /* optional; int32, bf16, f32 */

    const tk_tensor *out; /* f32, f16, bf16: the shape of q */

    /* Scales and zero points are for rows and not for channels: they broadcast to q without its
     * last dimension. That reads scales per head, a scale cache, or what tk_quantize wrote. */
    int32_t per_row;

    /* Or they are for 32, 64 or 128 channels, and broadcast to [..., ceil(channels / block_size)].
     */
    int32_t block_size;
} tk_dequantize_args;

/* The tensors' places in tk_bind's buffers. */
enum { TK_DEQUANTIZE_Q, TK_DEQUANTIZE_SCALES, TK_DEQUANTIZE_ZERO_POINTS, TK_DEQUANTIZE_OUT };

TK_API tk_status tk_dequantize_plan(tk_plan *plan, const tk_dequantize_args *args,
                                    const tk_options *options, tk_error *error);

/* Plans, binds and runs. */
TK_API tk_status tk_dequantize(const tk_dequantize_args *args, const tk_options *options,
                               tk_error *error);

#endif
