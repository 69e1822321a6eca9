/* unique by distributing the keys into buckets of neighbouring values, and sorting each in the
 * cache.
 *
 * A key's top bits choose its bucket. Where outliers, clusters or one common value would crowd a
 * bucket that way, the key is searched for among splitters, which a sample gives.
 *
 * Each key leaves behind the place that it was distributed to, and sorting puts its rank beside
 * that place. So no index is carried along, and the inverse is a gather that is written in order.
 */
#include <string.h>

#include "kernels/hwy/sort.h"
#include "kernels/unique/buckets.h"
#include "kernels/unique/distribute.h"
#include "kernels/unique/first_seen.h"
#include "kernels/unique/ordered.h"
#include "kernels/unique/sort_bucket.h"

/* A block's area. Only `counts` and `firsts` are read by others. */
typedef struct distributor {
    uint32_t *counts; /* of its own keys in each bucket */
    uint32_t *starts; /* of each bucket among all the distributed keys, and their end */
    uint16_t *bucket_of_bin;
    uint32_t
        *firsts; /* for first_seen: of its buckets' values, those that each block meets first */
    uint64_t *splitters; /* the least key that each bucket may have */
    char *scratch;
    int shift; /* from a key, less the least, to its bin */
} distributor;

static distributor distributor_of(const job *j, int block)
{
    const unique_tiling *t = j->tiling;
    uint32_t *counts = area_of(j, block), *starts = counts + round_up(t->buckets, 16);
    uint16_t *bins = (uint16_t *)(starts + round_up(t->buckets + 1, 16));
    uint32_t *firsts = (uint32_t *)((char *)bins + round_up(2 << t->bin_bits, CACHE_LINE));
    uint64_t *splitters = (uint64_t *)(firsts + round_up(j->blocks + 1, 16));
    return (distributor){counts,
                         starts,
                         bins,
                         firsts,
                         splitters,
                         (char *)(splitters + round_up(2 * t->buckets, 8)),
                         (int)max64(0, bits_in(j->seen.most - j->seen.least) - t->bin_bits)};
}

/* Where splitters are in use, each element's bucket. */
static uint16_t *found_buckets(const job *j)
{
    return (uint16_t *)(bucket_ranks(j) + j->tiling->total_length);
}

static uint64_t sampled_key(const job *j, int64_t i, int64_t stride)
{
    return key_at(j->keys, j->wide, sampled_element(i, stride));
}

/* Every block draws the same sample, and so gives the buckets the same bins. False if one bin has
 * half of what a bucket can hold. */
static bool share_out_bins(const job *j, distributor d)
{
    const unique_tiling *t = j->tiling;
    const int64_t bins = INT64_C(1) << t->bin_bits, samples = t->buckets * SAMPLES_PER_BUCKET;
    const int64_t stride = t->total_length / samples;
    uint16_t *of_bin = memset(d.bucket_of_bin, 0, (size_t)bins * sizeof *of_bin);
    for (int64_t i = 0; t->buckets > 1 && i < samples; i++)
        if (++of_bin[(sampled_key(j, i, stride) - j->seen.least) >> d.shift] * stride >
            t->bucket_capacity / 2)
            return false;
    for (int64_t bin = 0, below = 0, last = t->buckets - 1; bin < bins; bin++) {
        const int64_t sampled = of_bin[bin];
        of_bin[bin] = (uint16_t)min64(below / SAMPLES_PER_BUCKET, last);
        below += sampled;
    }
    return true;
}

/* A key that is drawn as a splitter twice gets a bucket to itself. The last splitter is repeated up
 * to a power of two. */
static void choose_splitters(const job *j, distributor d)
{
    const int64_t buckets = j->tiling->buckets, samples = buckets * SAMPLES_PER_BUCKET;
    uint64_t *sample = (uint64_t *)d.scratch;
    for (int64_t i = 0; i < samples; i++)
        sample[i] = sampled_key(j, i, j->tiling->total_length / samples);
    tk_sort_64(sample, samples);
    d.splitters[0] = j->seen.least;
    for (int64_t b = 1; b < buckets; b++) {
        const uint64_t key = sample[b * SAMPLES_PER_BUCKET];
        d.splitters[b] = key + (key <= d.splitters[b - 1] && key < j->seen.most);
    }
    for (int64_t b = buckets; b < 2 * buckets; b++)
        d.splitters[b] = d.splitters[b - 1];
}

static bool has_one_value(const job *j, distributor d, int64_t b)
{
    return summary_of(j, j->block)->searched &&
           d.splitters[b] == (b + 1 < j->tiling->buckets ? d.splitters[b + 1] - 1 : j->seen.most);
}

/* Several searches go side by side, so that none waits for its loads. */
HOT void search_keys(job j, distributor d, bool wide)
{
    enum { TOGETHER = 6 };
    const int64_t last = j.tiling->buckets - 1, top = (INT64_C(1) << bits_in((uint64_t)last)) / 2;
    uint16_t *found = found_buckets(&j);
    for (int64_t i = j.elements.first; i < j.elements.end; i += TOGETHER) {
        const uint64_t *at[TOGETHER];
        uint64_t keys[TOGETHER];
#pragma GCC unroll 8
        for (int k = 0; k < TOGETHER; k++) {
            keys[k] = key_at(j.keys, wide, min64(i + k, j.elements.end - 1));
            at[k] = d.splitters;
        }
        for (int64_t step = top; step > 0; step /= 2) {
#pragma GCC unroll 8
            for (int k = 0; k < TOGETHER; k++)
                at[k] += step & -(int64_t)(at[k][step] <= keys[k]);
        }
#pragma GCC unroll 8
        for (int k = 0; k < TOGETHER; k++)
            if (i + k < j.elements.end)
                d.counts[found[i + k] = (uint16_t)min64(at[k] - d.splitters, last)]++;
    }
}

HOT void count_keys(job j, distributor d, bool wide)
{
    memset(d.counts, 0, (size_t)j.tiling->buckets * sizeof *d.counts);
    if (summary_of(&j, j.block)->searched) {
        search_keys(j, d, wide);
        return;
    }
    if (j.tiling->buckets == 1) {
        d.counts[0] = (uint32_t)range_length(j.elements);
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = j.elements.first; i < j.elements.end; i++)
        d.counts[d.bucket_of_bin[(key_at(j.keys, wide, i) - j.seen.least) >> d.shift]]++;
}

/* Finds where each bucket starts, and where in it this block's keys go. False if one is too full.
 */
static bool lay_out(const job *j, distributor d, uint32_t *positions)
{
    const int64_t buckets = j->tiling->buckets;
    uint32_t *totals = memset(d.starts + 1, 0, (size_t)buckets * sizeof *totals);
    for (int other = 0; other < j->blocks; other++) {
        const uint32_t *counts = distributor_of(j, other).counts;
        if (other == j->block)
            memcpy(positions, totals, (size_t)buckets * sizeof *totals);
        for (int64_t b = 0; b < buckets; b++)
            totals[b] += counts[b];
    }
    d.starts[0] = 0;
    for (int64_t b = 0; b < buckets; b++) {
        if (totals[b] > j->tiling->bucket_capacity && !has_one_value(j, d, b))
            return false;
        positions[b] += d.starts[b];
        totals[b] += d.starts[b];
    }
    return true;
}

HOT void distribute_keys(job j, distributor d, uint32_t *positions, bool wide, bool leaves_position,
                         bool searched)
{
    const uint16_t *found = found_buckets(&j);
    char *distributed = bucket_keys(&j);
    __asm__("" : "+r"(distributed)); /* or the two parts of the address are added for every key */
#pragma GCC unroll 4
    for (int64_t i = j.elements.first; i < j.elements.end; i++) {
        const uint64_t key = key_at(j.keys, wide, i);
        const int64_t place =
            positions[searched ? found[i] : d.bucket_of_bin[(key - j.seen.least) >> d.shift]]++;
        put_key(distributed, wide, place, key);
        /* The streams are too many for the hardware to follow. */
        prefetch_line(TO_L2, distributed, place * (wide ? 8 : 4) + CACHE_LINE);
        if (leaves_position)
            put_key(j.keys, wide, i, (uint64_t)place);
    }
}

static bool needs_ranks(const job *j)
{
    return j->inverse || !j->tiling->sorted;
}

static bool distribute(const job *j, distributor d)
{
    uint32_t *positions = (uint32_t *)d.scratch;
    if (!lay_out(j, d, positions))
        return false;
    if (summary_of(j, j->block)->searched)
        distribute_keys(*j, d, positions, j->wide, needs_ranks(j), true);
    else if (j->wide && needs_ranks(j))
        distribute_keys(*j, d, positions, true, true, false);
    else if (j->wide)
        distribute_keys(*j, d, positions, true, false, false);
    else if (needs_ranks(j))
        distribute_keys(*j, d, positions, false, true, false);
    else
        distribute_keys(*j, d, positions, false, false, false);
    return true;
}

/* The blocks' keys lie in a bucket one block after another. */
static void tally_firsts(const job *j, distributor d, int64_t bucket)
{
    range part = {0, d.starts[bucket]};
    for (int64_t other = 0, earlier = 0; other < j->blocks; other++) {
        part = (range){part.end, part.end + distributor_of(j, (int)other).counts[bucket]};
        earlier += tk_count_firsts(j, part);
        d.firsts[other + 1] += (uint32_t)earlier;
    }
}

static int64_t firsts_before(const job *j, int block)
{
    int64_t firsts = 0;
    for (int other = 0; other < j->blocks; other++)
        firsts += distributor_of(j, other).firsts[block];
    return firsts;
}

/* A block takes the buckets that start among its own elements' numbers. */
static void sort_buckets(const job *j, distributor d)
{
    int64_t b = 0, rank = 0;
    while (d.starts[b] < j->elements.first)
        b++;
    const int64_t first = d.starts[b];
    memset(d.firsts, 0, (size_t)(j->blocks + 1) * sizeof *d.firsts);
    for (; d.starts[b] < j->elements.end; b++) {
        const int64_t count = d.starts[b + 1] - d.starts[b];
        uint32_t *ranks = needs_ranks(j) ? bucket_ranks(j) + d.starts[b] : NULL;
        const int64_t first_rank = rank;
        if (count > 0 && has_one_value(j, d, b)) {
            for (int64_t i = 0; ranks && i < count; i++)
                ranks[i] = (uint32_t)rank;
            rank++;
        } else if (count > 0) {
            rank = tk_sort_bucket(j, (char *)bucket_keys(j) + d.starts[b] * j->tiling->key_bytes,
                                  count, ranks, rank, d.scratch);
        }
        if (!j->tiling->sorted) {
            tk_link_to_firsts(j, (range){d.starts[b], d.starts[b + 1]}, (range){first_rank, rank},
                              (uint32_t *)d.scratch);
            tally_firsts(j, d, b);
        }
    }
    summary_of(j, j->block)->merged = (range){first, d.starts[b]};
    summary_of(j, j->block)->values = rank;
}

static void add_to_ranks(uint32_t *ranks, int64_t count, uint32_t first_rank)
{
    int64_t i = 0;
    for (; i + 16 <= count; i += 16) /* a fixed length, which the compiler turns into vector code */
        for (int k = 0; k < 16; k++)
            ranks[i + k] += first_rank;
    for (; i < count; i++)
        ranks[i] += first_rank;
}

static void write_buckets(const job *j)
{
    const range own = summary_of(j, j->block)->merged;
    const int64_t first_rank = tk_unique_first_rank(j);
    if (j->inverse && first_rank > 0)
        add_to_ranks(bucket_ranks(j) + own.first, range_length(own), (uint32_t)first_rank);
    tk_write_ordered_keys(j, bucket_keys(j), own, first_rank);
}

/* Each bucket's ranks are read in order, but the buckets are too many for the hardware to follow.
 */
static void invert(job j)
{
    j.ranks_ahead = CACHE_LINE / sizeof(uint32_t);
    tk_unique_invert(&j, j.keys, j.wide, 0, bucket_ranks(&j));
}

bool tk_unique_by_buckets(const job *j, int phase)
{
    const distributor d = distributor_of(j, j->block);
    summary *own = summary_of(j, j->block);
    if (phase == 2) {
        own->searched = !share_out_bins(j, d);
        if (is_left_to_one_block(j, own->searched))
            return true;
        if (own->searched)
            choose_splitters(j, d);
        if (j->wide)
            count_keys(*j, d, true);
        else
            count_keys(*j, d, false);
        return true;
    }
    if (phase == 3)
        own->crowded = !distribute(j, d);
    if (own->crowded)
        return false;
    if (phase == 4)
        sort_buckets(j, d);
    else if (phase == 5 && !j->tiling->sorted)
        tk_write_firsts(j, firsts_before(j, j->block));
    else if (phase == 6 && !j->tiling->sorted && j->inverse)
        tk_invert_by_links(j);
    else if (phase == 5)
        write_buckets(j);
    else if (phase == 6 && j->inverse)
        invert(*j);
    return true;
}
