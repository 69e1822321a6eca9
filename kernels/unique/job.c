#include "kernels/unique/job.h"

int64_t tk_unique_inverse_offset(const unique_tiling *t, int64_t element)
{
    cursor at;
    cursor_seek(&at, &t->inverse, element);
    return at.offset[0];
}

HOT void invert(job j, const void *ids, bool wide_ids, uint32_t origin, const uint32_t *ranks,
                bool wide)
{
    char *at = j.inverse + j.elements.first * j.inverse_stride;
    int64_t i = j.elements.first;
    for (; i + 8 <= j.elements.end; i += 8) {
        prefetch_line(TO_L2, at, 4096);
        prefetch_line(TO_L2, (const char *)ids + i * (wide_ids ? 8 : 4), 4096);
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++, at += j.inverse_stride) {
            const uint32_t *rank = &ranks[(uint32_t)key_at(ids, wide_ids, i + k) - origin];
            prefetch_line(TO_L2, rank + j.ranks_ahead, 0);
            put_index(at, wide, *rank);
        }
    }
    for (; i < j.elements.end; i++, at += j.inverse_stride)
        put_index(at, wide, ranks[(uint32_t)key_at(ids, wide_ids, i) - origin]);
}

void tk_unique_invert(const job *j, const void *ids, bool wide, uint32_t origin,
                      const uint32_t *ranks)
{
    if (j->tangled_inverse)
        for (int64_t i = j->elements.first; i < j->elements.end; i++)
            put_inverse(j, i, ranks[(uint32_t)key_at(ids, wide, i) - origin]);
    else if (wide && j->wide_inverse)
        invert(*j, ids, true, origin, ranks, true);
    else if (wide)
        invert(*j, ids, true, origin, ranks, false);
    else if (j->wide_inverse)
        invert(*j, ids, false, origin, ranks, true);
    else
        invert(*j, ids, false, origin, ranks, false);
}

int64_t tk_unique_first_rank(const job *j)
{
    int64_t first = 0, own = 0;
    for (int other = 0; other <= j->block; other++) {
        first += own;
        own = j->tiling->sorted ? summary_of(j, other)->values : summary_of(j, other)->firsts;
    }
    if (j->block == j->blocks - 1)
        *(int64_t *)j->call->buffers[UNIQUE_COUNT] = first + own;
    return first;
}

/* It goes backwards, so that a value's first element is written last. */
HOT void find_firsts(job j, range ranks, bool wide_inverse, bool wide)
{
    char *firsts = j.call->buffers[UNIQUE_FIRSTS];
    const int64_t stride = j.tiling->firsts_stride;
    int64_t nowhere;
#pragma GCC unroll 4
    for (int64_t i = j.tiling->total_length - 1; i >= 0; i--) {
        const int64_t rank = (int64_t)key_at(inverse_at(&j, i), wide_inverse, 0);
        const uintptr_t own =
            -(uintptr_t)((uint64_t)(rank - ranks.first) < (uint64_t)range_length(ranks));
        put_index(
            (char *)(((uintptr_t)(firsts + rank * stride) & own) | ((uintptr_t)&nowhere & ~own)),
            wide, i);
    }
}

/* A block that takes part reads the whole inverse for its share of the values, so only a few do. */
void tk_unique_find_firsts(const job *j)
{
    const int parts = (int)min64(j->blocks, 4);
    if (j->block >= parts)
        return;
    const range ranks = partition(*(int64_t *)j->call->buffers[UNIQUE_COUNT], parts, j->block);
    if (j->tiling->firsts_dtype == TK_INT64)
        find_firsts(*j, ranks, j->wide_inverse, true);
    else
        find_firsts(*j, ranks, j->wide_inverse, false);
}
