/* Finding a chunk's keys, values and scales, wherever its pages lie. */
#ifndef KERNELS_ATTENTION_CACHE_H
#define KERNELS_ATTENTION_CACHE_H

#include "kernels/attention/attention_stages.h"
#include "kernels/attention/sequences.h"

typedef struct slot {
    int64_t page, offset;
} slot;

/* It serves every kv head. */
typedef struct chunk {
    const call *call;
    const sequence *sequence;
    int64_t number;
    range wanted; /* counted from its start. No page is looked up for any other position */

    /* For keys and values, as cache_rows has them. They are one table if the strides are alike. */
    const int64_t *offsets[2];
    int64_t tables[2][CHUNK + 2 * BAND];

    /* Only for scale caches and transposed keys. */
    slot bands[BANDS]; /* where each starts, or else the page of its first wanted position */
    unsigned whole;    /* a bit for each that lies in one page, its unwanted positions too */
} chunk;

/* Chunk `number`, cut down to these positions of the sequence. */
void tk_find_chunk(chunk *k, const call *c, const sequence *s, int64_t number, range positions);

/* Where a cache_rows keeps what it points to. */
typedef struct row_places {
    int64_t offsets[CHUNK + 2 * BAND];
    band bands[BANDS];
} row_places;

/* A head's keys or values, where they lie, or in the worker's scratch if no stage can read that. */
void tk_find_rows(cache_rows *rows, const chunk *k, int of, int64_t head, row_places *places,
                  char *scratch);

/* The scale of each wanted position from a scale cache, in CHUNK places for each head. */
void tk_read_token_scales(float *scales, const chunk *k, int of, range heads);

void tk_ask_for_token_scales(const chunk *k, int64_t head);

void tk_aim_lookahead(lookahead *ahead, const chunk *k, int of, range heads);

/* Asks at once for all that is left. */
void tk_finish_lookahead(lookahead *ahead);

#endif
