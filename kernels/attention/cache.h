/* Reading a chunk of one kv head, wherever its pages lie. */
#ifndef KERNELS_ATTENTION_CACHE_H
#define KERNELS_ATTENTION_CACHE_H

#include "kernels/attention/attention_stages.h"
#include "kernels/attention/sequences.h"

typedef struct slot {
    int64_t page, offset;
} slot;

typedef struct chunk {
    const call *call;
    const sequence *sequence;
    int64_t head, start;
    range wanted;      /* counted from `start`. No page is looked up for any other position */
    slot bands[BANDS]; /* where each starts, or else the page of its first wanted position */
    unsigned whole;    /* a bit for each that lies in one page, its unwanted positions too */
} chunk;

/* Chunk `number`, cut down to these positions of the sequence. */
void tk_find_chunk(chunk *k, const call *c, const sequence *s, int64_t head, int64_t number,
                   range positions);

/* Packs the wanted bands among these positions, the first of which goes to `to`. `staged` is room
 * for a band. */
void tk_pack_chunk(uint32_t *to, const chunk *k, int of, range positions, char *staged,
                   lookahead *ahead);

/* Multiplies by each wanted band, with no packing. */
void tk_multiply_chunk(const product *p, const chunk *k, int of, char *staged, lookahead *ahead);

/* The scale of each wanted position, from a scale cache. */
void tk_read_token_scales(float scales[CHUNK], const chunk *k, int of);

void tk_aim_lookahead(lookahead *ahead, const chunk *k, int of);

#endif
