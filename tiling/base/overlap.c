#include "tiling/base/overlap.h"

#include <stdlib.h>

#include "tiling/base/partition.h"

int tk_levels_of(lattice_level *levels, const view *v)
{
    int depth = 0;
    for (int d = 0; d < v->rank; d++) {
        const lattice_level l = {v->shape[d] /
                                     (d == v->rank - 1 ? dtype_table[v->dtype].elements : 1),
                                 llabs(v->stride[d])};
        if (l.count == 1)
            continue;
        int at = depth++;
        for (; at > 0 && levels[at - 1].stride < l.stride; at--)
            levels[at] = levels[at - 1];
        levels[at] = l;
    }
    /* Those that leave no gap only lengthen the run. */
    for (int64_t run = dtype_bytes(v->dtype); depth > 0 && levels[depth - 1].stride == run;)
        run *= levels[--depth].count;
    return depth;
}

/* Number `i` of what the outermost level repeats. */
static lattice sublattice(lattice p, int64_t i)
{
    const lattice_level outer = p.levels[0];
    return (lattice){p.start + i * outer.stride, p.span - (outer.count - 1) * outer.stride,
                     p.levels + 1, p.depth - 1};
}

static int64_t outer_stride(lattice p)
{
    return p.depth ? p.levels[0].stride : 0;
}

bool tk_lattices_meet(lattice a, lattice b) // NOLINT(misc-no-recursion): a level at a time
{
    if (a.start >= b.start + b.span || b.start >= a.start + a.span)
        return false;
    if (outer_stride(a) < outer_stride(b))
        return tk_lattices_meet(b, a);
    if (a.depth == 0)
        return true;

    /* The pieces of a that can reach b. Under one stride, all but the outermost meet b alike. */
    const int64_t stride = outer_stride(a);
    const int64_t first = max64(0, (b.start - a.start) / stride),
                  last = min64(a.levels[0].count - 1, (b.start + b.span - a.start) / stride);
    for (int64_t i = first; i <= last; i++) {
        if (tk_lattices_meet(sublattice(a, i), b))
            return true;
        if (stride == outer_stride(b) && i == first + 2)
            i = max64(i, last - 3);
    }
    return false;
}
