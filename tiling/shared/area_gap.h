/* The space between two workers' areas of a workspace. */
#ifndef TILING_SHARED_AREA_GAP_H
#define TILING_SHARED_AREA_GAP_H

#include "tiling/planner/plan.h"

/* A core's prefetcher follows a kernel's strides well past the end of its area, and would take the
 * lines that the next worker is writing. Nothing touches this gap. */
static inline int64_t area_gap_bytes(const plan *p)
{
    return p->workers > 1 ? 32 << 10 : 0;
}

#endif
