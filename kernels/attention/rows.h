/* A tile's rows, coming in as queries and going out as outputs. */
#ifndef KERNELS_ATTENTION_ROWS_H
#define KERNELS_ATTENTION_ROWS_H

#include "kernels/attention/attention_stages.h"
#include "kernels/attention/sequences.h"

/* Up to TILE_ROWS_OF_Q rows of a sequence that share a kv head. */
typedef struct head_rows {
    const call *call;
    const sequence *sequence;
    int64_t head;
    range rows;
} head_rows;

/* Writes the queries as words, and each one's factor and offset for a `weighing`. `spare` is room
 * for QUERY_BATCH of them as f32. */
void tk_read_queries(const head_rows *h, uint32_t *words, float *factors, float *offsets,
                     float *spare);

/* Sets the count of the rows, in so many heads, and what each sees of a chunk. */
void tk_meet_chunk(chunk_rows *rows, const head_rows *h, int64_t number, int heads);

/* From the rows' sums, which it changes, and their softmax. */
void tk_write_outputs(const head_rows *h, float *sums, const float *max, const float *sum);

/* The rows of a call are numbered by sequence, then by kv head, and then as in a tile. */
static inline int64_t row_of_call(const head_rows *h)
{
    const attention_tiling *t = tiling_of(h->call);
    const range tokens = h->sequence->tokens;
    return (tokens.first * t->kv_heads + h->head * range_length(tokens)) * t->ratio + h->rows.first;
}

/* What a row of the call has made of a chunk, until it is folded. The next rows' follow. */
static inline char *kept_partials(const call *c, int64_t row, int64_t number)
{
    const attention_tiling *t = tiling_of(c);
    return c->workspace + t->kept_at +
           (number * t->tokens * t->kv_heads * t->ratio + row) * t->partial_bytes;
}

#endif
