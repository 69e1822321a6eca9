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

/* What the first row has made of a chunk, between the phases of `chunks`. The others follow. */
static inline char *kept_partials(const head_rows *h, int64_t number)
{
    const attention_tiling *t = tiling_of(h->call);
    const int64_t token = (h->head * t->chunks + number) * t->tokens + h->sequence->tokens.first;
    return h->call->workspace + t->kept_at + (token * t->ratio + h->rows.first) * t->partial_bytes;
}

#endif
