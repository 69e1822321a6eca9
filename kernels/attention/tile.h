/* The work on one tile of rows. */
#ifndef KERNELS_ATTENTION_TILE_H
#define KERNELS_ATTENTION_TILE_H

#include "kernels/attention/sequences.h"

/* A turn is one kv head's work on one chunk. The heads take each chunk in turn. */
static inline int64_t turns_of(const attention_tiling *t, const sequence *s, range heads,
                               range rows)
{
    return max64(0, range_length(chunks_of(seen_by_rows(t, s, rows)))) * range_length(heads);
}

/* Writes the outputs of these rows of these kv heads. */
void tk_attend(const call *c, int worker, const sequence *s, range heads, range rows);

/* Takes only some of the turns, and keeps their partials in the workspace. */
void tk_keep_partials(const call *c, int worker, const sequence *s, range heads, range rows,
                      range turns);

#endif
