/* Draws a token from each row of logits, under that row's own settings.
 *
 *     weight = round(2^30 * exp((logit - the largest) / temperature))
 *     min_p keeps the weights of at least min_p * 2^30
 *     top_k keeps the k largest logits
 *     top_p then keeps the fewest largest weights that make up that part of those left
 *
 * Each also keeps whatever ties with the last that it keeps. The draw depends on the row, its
 * settings, its seed and its position, and on nothing else. A NaN counts as the largest logit. If
 * the largest is not finite, the first such token is taken and log-probabilities are NaN. */
#ifndef TILEKEY_SAMPLE_H
#define TILEKEY_SAMPLE_H

#include "plan.h"

typedef struct tk_sample_args {
    size_t size;             /* sizeof(tk_sample_args) */
    const tk_tensor *logits; /* f32, f16, bf16: [rows, V], with V from 1 to 2^24 */

    /* Each is [rows], or one element for all. All but the first two are optional. */
    const tk_tensor *seeds;     /* int32, int64 */
    const tk_tensor *positions; /* int32, int64: which of that seed's random numbers to use */
    const tk_tensor
        *temperature;         /* f32; 1 if absent. Unless it is over 0, the first largest wins */
    const tk_tensor *top_k;   /* int32, int64; off unless it is over 0 */
    const tk_tensor *top_p;   /* f32; off unless it is under 1 */
    const tk_tensor *min_p;   /* f32; off unless it is over 0, and counts as at most 1 */
    const tk_tensor *choices; /* int32, int64: tokens to take without a draw, as a prompt's */

    const tk_tensor *tokens; /* out; int32, int64: [rows] */

    /* Optional outputs. They describe the logits as they are, whatever the settings. */
    const tk_tensor *logprobs;   /* f32: [rows, 1 + top_n]: the token's, and then top_tokens' */
    const tk_tensor *top_tokens; /* int32, int64: [rows, top_n], the likeliest first */
    const tk_tensor *ranks; /* int32, int64: [rows]: how many logits are at least the token's */

    tk_scalar
        top_n; /* up to V and to 1024; 0 if unset. Of equal logits, the lower token is first */
} tk_sample_args;

/* The tensors' places in tk_bind's buffers. */
enum {
    TK_SAMPLE_LOGITS,
    TK_SAMPLE_SEEDS,
    TK_SAMPLE_POSITIONS,
    TK_SAMPLE_TEMPERATURE,
    TK_SAMPLE_TOP_K,
    TK_SAMPLE_TOP_P,
    TK_SAMPLE_MIN_P,
    TK_SAMPLE_CHOICES,
    TK_SAMPLE_TOKENS,
    TK_SAMPLE_LOGPROBS,
    TK_SAMPLE_TOP_TOKENS,
    TK_SAMPLE_RANKS
};

TK_API tk_status tk_sample_plan(tk_plan *plan, const tk_sample_args *args,
                                const tk_options *options, tk_error *error);

/* Plans, allocates the workspace, binds and runs. */
TK_API tk_status tk_sample(const tk_sample_args *args, const tk_options *options, tk_error *error);

#endif
