/* Writes new keys or values into a quantised cache, in place.
 *
 *     v = updates[i, ..., j, ..., c] / quant_scales[c] + quant_zero_points[c]
 *     var[batch, ..., offset + j, ..., c] = v, rounded and saturated to var's dtype
 *
 * An f32, f16 or bf16 cache takes no scales: updates are rounded to it, to nearest even. Nor does
 * one of q8_0 or q4_0, whose blocks hold their own, as ggml finds them.
 *
 * j runs along `axis`; indices[i] gives the offset, and perhaps the batch. Every index is checked
 * before any write. Where two updates cover the same place the later one wins. Nothing else in var
 * is touched, and the cost does not depend on var's size.
 *
 * A row is one run of the last dimension: in a model, one head of one token. A cache whose keys are
 * transposed, or interleaved with its values, is described by its strides. docs/engines.md has the
 * layouts of some engines. */
#ifndef TILEKEY_QUANT_UPDATE_SCATTER_H
#define TILEKEY_QUANT_UPDATE_SCATTER_H

#include "plan.h"

typedef enum tk_round_mode {
    TK_ROUND_DEFAULT = 0, /* TK_ROUND_AWAY for hifloat8, and TK_ROUND_EVEN for the others */
    TK_ROUND_EVEN = 1,    /* "rint": nearest, ties to even. Not for hifloat8 */
    TK_ROUND_AWAY = 2,    /* "round": nearest, ties away from zero. For hifloat8 only */
    TK_ROUND_HYBRID = 3,  /* "hybrid": for hifloat8 only. It raises exact values: 16 becomes 20 */
} tk_round_mode;

typedef struct tk_quant_update_scatter_args {
    size_t size; /* sizeof(tk_quant_update_scatter_args) */

    /* Updated; int8, e4m3fn, e5m2, hifloat8, f16, bf16, f32, q8_0, q4_0: rank 3 to 8. */
    const tk_tensor *var;

    /* int32, int64. [B]: update i goes to batch i at this offset. [B, 2]: (batch, offset). */
    const tk_tensor *indices;

    /* f32, f16, bf16: as var, but B long in dimension 0, and no longer than var along `axis`. */
    const tk_tensor *updates;

    /* Each has as many elements as the last dimension, or one. */
    const tk_tensor *quant_scales;      /* f32, bf16; absent if there is a scale_cache */
    const tk_tensor *quant_zero_points; /* optional; int32, bf16 */

    tk_scalar axis;           /* any dimension but the first and the last; -2 if unset */
    int32_t reciprocal_scale; /* multiply by the scales, which is faster than dividing */
    int32_t round_mode;       /* a tk_round_mode */

    /* Optional and updated, f32: as var, without the last dimension. Each row is then scaled by its
     * own largest magnitude, as in tk_quantize's dynamic mode, and its scale is written here: the
     * multiplier, with reciprocal_scale. hifloat8's Q is 15. */
    const tk_tensor *scale_cache;

    /* Optional: a second cache under the same indices, such as the values beside the keys. It has
     * the dtypes of the first, its lengths in dimension 0 and along the axis, and its kind of
     * scale. Two caches that take no scales may differ in dtype. */
    const tk_tensor *value_var;
    const tk_tensor *value_updates;
    const tk_tensor *value_quant_scales;
    const tk_tensor *value_quant_zero_points;
    const tk_tensor *value_scale_cache;

    /* Dimension 0 of var counts pages, and indices is [tokens] of slots: page * page length +
     * position along the axis. updates has no axis, and may have more tokens than there are slots;
     * those are not read. Negative slots are skipped. */
    int32_t paged;

    /* Scales and zero points are for rows and not for channels: they broadcast to the updates
     * without their last dimension. For [tokens, heads, channels], [heads] is one for each head. */
    int32_t per_row;

    tk_scalar skip_slot;              /* one more slot to skip */
    tk_scalar value_axis;             /* `axis` if unset */
    tk_scalar top_floor, top_ceiling; /* for a scale_cache */
} tk_quant_update_scatter_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_SCATTER_VAR,
    TK_SCATTER_INDICES,
    TK_SCATTER_UPDATES,
    TK_SCATTER_QUANT_SCALES,
    TK_SCATTER_QUANT_ZERO_POINTS,
    TK_SCATTER_SCALE_CACHE,
    TK_SCATTER_VALUE_VAR,
    TK_SCATTER_VALUE_UPDATES,
    TK_SCATTER_VALUE_QUANT_SCALES,
    TK_SCATTER_VALUE_QUANT_ZERO_POINTS,
    TK_SCATTER_VALUE_SCALE_CACHE
};

TK_API tk_status tk_quant_update_scatter_plan(tk_plan *plan,
                                              const tk_quant_update_scatter_args *args,
                                              const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_quant_update_scatter(const tk_quant_update_scatter_args *args,
                                         const tk_options *options, tk_error *error);

#endif
