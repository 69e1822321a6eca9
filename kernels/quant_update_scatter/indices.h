/* Where quant_update_scatter's indices send each update. */
#ifndef KERNELS_QUANT_UPDATE_SCATTER_INDICES_H
#define KERNELS_QUANT_UPDATE_SCATTER_INDICES_H

#include "kernels/kernel.h"
#include "kernels/shared/index.h"
#include "tiling/ops/quant_update_scatter.h"

/* Where an update starts in var. */
typedef struct destination {
    int64_t batch, offset;
} destination;

static inline destination destination_of(const call *c, int64_t update)
{
    const scatter_tiling *t = tiling_of(c);
    const char *index = c->buffers[SCATTER_INDICES] + update * t->index_stride;
    return (destination){t->names_batch ? read_index(index, t->index_dtype) : update,
                         read_index(index + t->pair_stride, t->index_dtype)};
}

/* Negative for a token that is skipped. */
static inline int64_t slot_of(const call *c, int64_t token)
{
    const scatter_tiling *t = tiling_of(c);
    const int64_t slot =
        read_index(c->buffers[SCATTER_INDICES] + token * t->index_stride, t->index_dtype);
    return slot == t->skip_slot ? -1 : slot;
}

/* Refuses an index that is out of range, and notes in the call whether any two collide. */
tk_status tk_check_indices(call *c, tk_error *error);

#endif
