/* attention's key and tiling struct.
 *
 * A row is one head of one query. The rows of a sequence that share a kv head are numbered by query
 * and then by head, and cut into tiles. A tile goes through the cache a chunk at a time. One
 * with few rows has those of several kv heads, which then take each chunk in turn. */
#ifndef TILING_OPS_ATTENTION_H
#define TILING_OPS_ATTENTION_H

#include "tilekey/attention.h"
#include "tiling/shared/operand.h"
#include "tiling/shared/scaled_rows.h"

enum { ATTENTION_SEQUENCES, ATTENTION_HEADS, ATTENTION_QUERIES, ATTENTION_CHUNKS };

enum {
    ATTENTION_CACHE_SHIFT = KEY_FIELDS_SHIFT,
    ATTENTION_Q_SHIFT = ATTENTION_CACHE_SHIFT + 6,
    ATTENTION_OUT_SHIFT = ATTENTION_Q_SHIFT + 6,
    ATTENTION_SCALES_SHIFT = ATTENTION_OUT_SHIFT + 6,
    ATTENTION_PAGED_SHIFT = ATTENTION_SCALES_SHIFT + 2,
};

enum {
    CHUNK = 128,          /* positions. It is part of the order of the sums */
    TILE_ROWS_OF_Q = 128, /* enough that packing a chunk costs little beside multiplying it */
    STRIP_WORDS = 64,     /* the width of a packed operand */
    BAND = 16,            /* positions of transposed keys, or of scales, that are read at once */
    FOLDED_ROWS = 16,     /* whose partials are folded at a time, with their sums on the stack */
    MAX_HEAD_CHANNELS = 512,
    MAX_CHUNKED_QUERIES = 64,
};

typedef enum cache_scaling { UNSCALED, SCALED_BY_TOKEN, SCALED_BY_CHANNEL } cache_scaling;

/* What a cache has together in memory: a position's channels, a channel's positions, or neither in
 * a form that a stage reads. */
typedef enum cache_order { BY_POSITION, BY_CHANNEL, SCATTERED } cache_order;

enum { ALONG_PAGES, ALONG_HEADS, ALONG_POSITIONS, ALONG_CHANNELS };
enum { OF_KEYS, OF_VALUES }; /* added to a tensor's number, too */

/* What one row makes of one chunk. */
typedef struct partial {
    _Alignas(CACHE_LINE) float max;
    float sum, unit;
    _Alignas(
        CACHE_LINE) uint32_t words[]; /* the weighted values, in units of `unit`: int32 or f32 */
} partial;

typedef struct attention_tiling {
    int64_t tokens, sequences, kv_heads, ratio;
    int64_t pages, page_length, max_length, window;
    int64_t channels[2], pitch[2]; /* by OF_KEYS and OF_VALUES; the pitch is padded with zeros */
    int64_t row_bytes[2], query_words;
    int64_t tile_heads; /* the most */
    cache_scaling scaling[2];
    cache_order order[2];
    operand tensors[TK_MAX_TENSORS];

    float scale, softcap; /* as scores need them, which count in powers of two; no cap is 0 */
    bool causal, reciprocal;

    /* Where a worker's scratch memory has each of its parts. */
    int64_t queries_at, scores_at, scales_at, sums_at, strip_at, columns_at, staged_at,
        scratch_bytes;
    int64_t partial_bytes;
    int64_t chunks, kept_at; /* the partials that `chunks` keeps: [chunks, rows] */
    int64_t counted_heads;   /* the most in a tile that one worker may have to fold */

    double nanoseconds;
    double packing_as_rows, row_as_positions; /* what blocks weigh their shares by */
} attention_tiling;

_Static_assert(sizeof(attention_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

tk_status tk_check_attention(const view *tensors, const void *raw, demand *outputs,
                             tk_error *error);

static inline cache_scaling scaling_of_cache(const view *scales, const view *cache)
{
    return !present(scales)                     ? UNSCALED
           : has_shape(scales, 3, cache->shape) ? SCALED_BY_TOKEN
                                                : SCALED_BY_CHANNEL;
}

#endif
