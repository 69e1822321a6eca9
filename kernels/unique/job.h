/* What unique's ways share: a block's view of the call, and the writing of results. */
#ifndef KERNELS_UNIQUE_JOB_H
#define KERNELS_UNIQUE_JOB_H

#include "kernels/shared/hash.h"
#include "kernels/unique/unique_stages.h"
#include "kernels/vector/prefetch.h"

/* What a block tells the others. A field is written in one phase, and read only in later ones. */
typedef struct summary {
    key_range seen;
    bool has_keys; /* it is false only while a table looks likely */
    trend trend;   /* of its keys; it has both rises and falls if it was not looked at */
    uint64_t first_key, last_key; /* if it has only one of them */
    int64_t entries;              /* in its dictionary; -1 if that gave up */
    bool paged;                   /* those are pages */
    bool searched;                /* for its buckets, among splitters */
    bool crowded;                 /* some bucket is too full, so the sort goes by merging */
    range merged;                 /* its share of the sorted words, or of the distributed keys */
    int64_t values;               /* distinct ones in its share of the keys' range */
    int64_t firsts;               /* distinct ones that first occur among its elements */
} summary;

_Static_assert(sizeof(summary) <= UNIQUE_SUMMARY_BYTES, "a summary must fit its place");

/* Hot loops work from a copy whose address goes nowhere, so that no store can alias it. */
typedef struct job {
    const call *call;
    const unique_tiling *tiling;
    const unique_stages *stages;
    int block, blocks;
    range elements;
    key_range seen; /* by all blocks */

    char *keys;
    bool wide; /* keys have 64 bits */
    key_code code;
    uint64_t flip;

    char *output, *counts, *inverse; /* the last two may be NULL */
    int64_t output_bytes, output_stride, counts_stride, inverse_stride;
    bool wide_counts, wide_inverse;
    int64_t ranks_ahead; /* where inverting will want a rank soon, from the one that it wants now */
    bool tangled_inverse; /* no single stride walks it */
} job;

/* The phases of each way after the first, which makes the keys. */
void tk_unique_in_order(const job *j, int phase);
void tk_unique_by_table(const job *j, int phase);
void tk_unique_by_hash(const job *j, int phase);
void tk_unique_by_sort(const job *j, int phase);

#define HOT static inline __attribute__((always_inline))

HOT summary *summary_of(const job *j, int block)
{
    return (summary *)(j->call->workspace + (int64_t)block * UNIQUE_SUMMARY_BYTES);
}

HOT void *area_of(const job *j, int block)
{
    return j->call->workspace + j->tiling->areas_offset + block * j->tiling->area_bytes;
}

HOT void *buffer(const job *j, int which)
{
    return j->call->workspace + j->tiling->buffer_offsets[which];
}

HOT range elements_of(const job *j, int block)
{
    return items_of(block_share(j->call->plan, block), j->tiling->tile_length,
                    j->tiling->total_length);
}

HOT uint64_t key_at(const void *keys, bool wide, int64_t i)
{
    return wide ? ((const uint64_t *)keys)[i] : ((const uint32_t *)keys)[i];
}

HOT void put_key(void *keys, bool wide, int64_t i, uint64_t key)
{
    if (wide)
        ((uint64_t *)keys)[i] = key;
    else
        ((uint32_t *)keys)[i] = (uint32_t)key;
}

/* Element i of a sample that every block draws alike: one from each `stride`. */
HOT int64_t sampled_element(int64_t i, int64_t stride)
{
    return i * stride + (int64_t)hash_to_slot((uint64_t)i, (uint64_t)stride);
}

HOT bool has_distinct_nans(const job *j)
{
    return j->tiling->distinct_nans && j->seen.most == j->code.ones;
}

/* Words in ascending order. */
typedef struct sorted_run {
    const uint64_t *words;
    int64_t count;
} sorted_run;

static inline int64_t count_below(sorted_run r, uint64_t bound)
{
    int64_t at = 0;
    for (int64_t count = r.count; count > 1; count -= count / 2)
        at += r.words[at + count / 2] < bound ? count / 2 : 0;
    return at + (r.count > 0 && r.words[at] < bound);
}

HOT uint64_t value_of(const job *j, uint64_t key)
{
    const uint64_t plain = key ^ j->flip;
    if (!j->code.nan)
        return plain ^ j->code.sign;
    const uint64_t value = plain ^ (plain & j->code.sign ? j->code.sign : j->code.ones);
    return key == j->code.ones ? j->code.nan : value;
}

HOT void put_index(char *at, bool wide, int64_t index)
{
    if (wide)
        *(int64_t *)at = index;
    else
        *(int32_t *)at = (int32_t)index;
}

/* Writes a distinct value, and how often it occurs, at its place in the outputs. */
HOT void put_value(const job *j, int64_t rank, uint64_t key, int64_t count)
{
    char *at = j->output + rank * j->output_stride;
    const uint64_t value = value_of(j, key);
    if (j->output_bytes >= 4)
        put_index(at, j->output_bytes == 8, (int64_t)value);
    else if (j->output_bytes == 2)
        *(uint16_t *)at = (uint16_t)value;
    else
        *(uint8_t *)at = (uint8_t)value;
    if (j->counts)
        put_index(j->counts + rank * j->counts_stride, j->wide_counts, count);
}

int64_t tk_unique_inverse_offset(const unique_tiling *t, int64_t element);

HOT char *inverse_at(const job *j, int64_t element)
{
    return j->inverse + (__builtin_expect(j->tangled_inverse, 0)
                             ? tk_unique_inverse_offset(j->tiling, element)
                             : element * j->inverse_stride);
}

HOT void put_inverse(const job *j, int64_t element, int64_t rank)
{
    put_index(inverse_at(j, element), j->wide_inverse, rank);
}

/* Writes ranks[id - origin], in 32 bits, as the inverse of each of the block's elements. */
void tk_unique_invert(const job *j, const void *ids, bool wide, uint32_t origin,
                      const uint32_t *ranks);

/* The last phase, if first_indices are wanted. It goes by the inverse. */
void tk_unique_find_firsts(const job *j);

/* The rank at which the block's values start: the sum of the earlier blocks' `values`, or of their
 * `firsts` in first_seen order. The last block also writes the call's count. */
int64_t tk_unique_first_rank(const job *j);

#endif
