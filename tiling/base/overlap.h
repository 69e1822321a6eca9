/* Whether two outputs with gaps share a byte. */
#ifndef TILING_BASE_OVERLAP_H
#define TILING_BASE_OVERLAP_H

#include "tiling/base/view.h"

typedef struct lattice_level {
    int64_t count, stride;
} lattice_level;

/* Runs of bytes, repeated by nested levels. The largest stride comes first, and each clears all
 * that the smaller ones reach, as it does in any output. */
typedef struct lattice {
    int64_t start, span; /* from its first byte to the end of its last */
    const lattice_level *levels;
    int depth;
} lattice;

/* Writes the levels of an output, which are no more than its rank, and returns how many. */
int tk_levels_of(lattice_level *levels, const view *v);

/* Exact. It takes a few steps where the two have the same strides, and at worst one for each run.
 */
bool tk_lattices_meet(lattice a, lattice b);

#endif
