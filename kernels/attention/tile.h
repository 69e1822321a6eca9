/* The work on one tile of rows. */
#ifndef KERNELS_ATTENTION_TILE_H
#define KERNELS_ATTENTION_TILE_H

#include "kernels/attention/sequences.h"

/* Some rows of some kv heads. A turn is one head's work on one chunk, and they are numbered by
 * chunk and then by head. */
typedef struct tile_work {
    sequence sequence;
    range heads, rows, turns;
    bool keeps; /* partials, in the workspace. Or else it has all the turns, and writes outputs */
    bool asked; /* for its first keys, by the work before it */
} tile_work;

static inline int64_t turns_of(const attention_tiling *t, const sequence *s, range heads,
                               range rows)
{
    return max64(0, range_length(chunks_of(seen_by_rows(t, s, rows)))) * range_length(heads);
}

/* `next` is what this worker will most likely do after it, and may have no turns. */
void tk_attend(const call *c, int worker, const tile_work *work, const tile_work *next);

#endif
