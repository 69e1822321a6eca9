/* Attention, straight from the cache that tk_quant_update_scatter writes.
 *
 *     score = scale * q . key, and then softcap * tanh(score / softcap)
 *     out = the values, weighted by the softmax of the scores that the query sees
 *
 * The query at position p sees positions p - window + 1 to p, and head h reads kv head
 * h / (heads / kv heads). A query that sees nothing gives zeros. Its bytes depend on nothing but
 * itself and what it sees: not on the batch, the page length, the layout, the target, the threads
 * or the split. docs/equal-bytes.md has the order of each sum. */
#ifndef TILEKEY_ATTENTION_H
#define TILEKEY_ATTENTION_H

#include "plan.h"

typedef struct tk_attention_args {
    size_t size; /* sizeof(tk_attention_args) */

    /* f32, f16, bf16: [tokens, heads, channels], one sequence after another. */
    const tk_tensor *q;

    /* int8, e4m3fn, e5m2, hifloat8, f16, bf16, f32, q8_0, q4_0: [pages, kv heads, page length,
     * channels], by any strides. A page may hold one position. Channels are from 1 to 512, and
     * values may have another number of them, and another dtype. */
    const tk_tensor *keys;
    const tk_tensor *values;

    /* int32, int64: [sequences]. The tokens in the cache, the new ones included. */
    const tk_tensor *lengths;

    /* Optional; int32, int64: [sequences, pages]. Without it, sequence i is page i. Entries that no
     * query needs are not looked at. */
    const tk_tensor *page_table;

    /* Optional; int32, int64: [sequences], by default all 1. A sequence's queries are its last
     * positions. */
    const tk_tensor *query_lengths;

    /* Optional. A scale cache: f32, [pages, kv heads, page length]. Or f32 or bf16, of one element,
     * or of rank 4 and broadcast to [1, kv heads, 1, channels]. */
    const tk_tensor *key_scales;
    const tk_tensor *value_scales;

    /* Optional, and not with a scale cache; int32, bf16: one element, or rank 4 as above. */
    const tk_tensor *key_zero_points;
    const tk_tensor *value_zero_points;

    /* Optional; f32: [heads]. One more score, neither scaled nor capped, whose value is zero. */
    const tk_tensor *sinks;

    const tk_tensor *out; /* f32, f16, bf16: [tokens, heads, the channels of values] */

    tk_scalar scale;   /* 1 / sqrt(channels) if unset */
    tk_scalar window;  /* none if unset */
    tk_scalar softcap; /* none if unset */

    /* Bounds the lengths, which planning does not see. By default it is all that a sequence's pages
     * hold. */
    tk_scalar max_length;

    int32_t non_causal;       /* a query also sees the positions after its own */
    int32_t reciprocal_scale; /* the scales are the multipliers that the scatter took */
} tk_attention_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_ATTENTION_Q,
    TK_ATTENTION_KEYS,
    TK_ATTENTION_VALUES,
    TK_ATTENTION_LENGTHS,
    TK_ATTENTION_PAGE_TABLE,
    TK_ATTENTION_QUERY_LENGTHS,
    TK_ATTENTION_KEY_SCALES,
    TK_ATTENTION_VALUE_SCALES,
    TK_ATTENTION_KEY_ZERO_POINTS,
    TK_ATTENTION_VALUE_ZERO_POINTS,
    TK_ATTENTION_SINKS,
    TK_ATTENTION_OUT
};

TK_API tk_status tk_attention_plan(tk_plan *plan, const tk_attention_args *args,
                                   const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_attention(const tk_attention_args *args, const tk_options *options,
                              tk_error *error);

#endif
