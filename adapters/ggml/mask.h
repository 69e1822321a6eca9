/* Reading an attention mask as sequences. Each is a list of cache cells, whose last ones are its
 * queries, and serves as a page table for pages of one position. */
#ifndef ADAPTERS_GGML_MASK_H
#define ADAPTERS_GGML_MASK_H

#include "host.h"

/* What is read. The layers of a model have the same, or one for each kind of window. */
typedef struct mask_source {
    const node *mask; /* f16: [columns, queries, 1, streams or 1]; NULL hides nothing */
    const node *rows; /* i32: [columns, streams], the cell of each column; or NULL */
    int64_t columns, queries, streams;
    int64_t stream_cells; /* from one stream's cache to the next's */
} mask_source;

enum { ATTENTION_CHUNK = 128 }; /* the positions that it sums together */

static inline int64_t list_room(const mask_source *s)
{
    return s->columns + ATTENTION_CHUNK;
}

/* All that a plan depends on. */
typedef struct mask_form {
    int32_t *lengths, *query_lengths, *cells; /* the last is [sequences, list_room] */
    const char *unusable;                     /* NULL, or why */
    int32_t sequences, window, non_causal, unused;
} mask_form;

typedef struct mask {
    mask_source source;
    mask_form form;
    size_t list_capacity, cell_capacity;
} mask;

/* Fills `form` from the data that the source has now. Returns false if there is no memory. */
bool read_mask(mask *m);

void free_mask(mask *m);

#endif
