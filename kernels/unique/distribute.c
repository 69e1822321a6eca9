/* unique by distributing the keys into buckets of neighbouring values, and sorting each in the
 * cache.
 *
 * Each key leaves behind the place that it was distributed to, and sorting puts its rank beside
 * that place. So no index is carried along, and the inverse is a gather that is written in order.
 */
#include <string.h>

#include "kernels/shared/hash.h"
#include "kernels/unique/distribute.h"
#include "kernels/unique/sort_bucket.h"

/* A block's area. Only `counts` is read by others. */
typedef struct distributor {
    uint32_t *counts; /* of its own keys in each bucket */
    uint32_t *starts; /* of each bucket among all the distributed keys, and their end */
    uint16_t *bucket_of_bin;
    char *scratch;
    int shift; /* from a key, less the least, to its bin */
} distributor;

static distributor distributor_of(const job *j, int block)
{
    const unique_tiling *t = j->tiling;
    uint32_t *counts = area_of(j, block), *starts = counts + round_up(t->buckets, 16);
    uint16_t *bins = (uint16_t *)(starts + round_up(t->buckets + 1, 16));
    return (distributor){counts, starts, bins,
                         (char *)bins + round_up(2 << t->bin_bits, CACHE_LINE),
                         (int)max64(0, bits_in(j->seen.most - j->seen.least) - t->bin_bits)};
}

static void *bucket_keys(const job *j)
{
    return buffer(j, 0);
}

static uint32_t *bucket_ranks(const job *j)
{
    return buffer(j, 1);
}

/* Every block draws the same sample, and so gives the buckets the same bins. */
static void share_out_bins(const job *j, distributor d)
{
    const unique_tiling *t = j->tiling;
    const int64_t bins = INT64_C(1) << t->bin_bits, samples = t->buckets * SAMPLES_PER_BUCKET;
    const int64_t stride = t->total_length / samples;
    uint16_t *of_bin = memset(d.bucket_of_bin, 0, (size_t)bins * sizeof *of_bin);
    for (int64_t i = 0; t->buckets > 1 && i < samples; i++) {
        const int64_t element = i * stride + (int64_t)hash_to_slot((uint64_t)i, (uint64_t)stride);
        of_bin[(key_at(j->keys, j->wide, element) - j->seen.least) >> d.shift]++;
    }
    for (int64_t bin = 0, below = 0, last = t->buckets - 1; bin < bins; bin++) {
        const int64_t sampled = of_bin[bin];
        of_bin[bin] = (uint16_t)min64(below / SAMPLES_PER_BUCKET, last);
        below += sampled;
    }
}

HOT void count_keys(job j, distributor d, bool wide)
{
    memset(d.counts, 0, (size_t)j.tiling->buckets * sizeof *d.counts);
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
        if (totals[b] > j->tiling->bucket_capacity)
            return false;
        positions[b] += d.starts[b];
        totals[b] += d.starts[b];
    }
    return true;
}

HOT void distribute_keys(job j, distributor d, uint32_t *positions, bool wide, bool leaves_position)
{
    char *distributed = bucket_keys(&j);
    __asm__("" : "+r"(distributed)); /* or the two parts of the address are added for every key */
#pragma GCC unroll 4
    for (int64_t i = j.elements.first; i < j.elements.end; i++) {
        const uint64_t key = key_at(j.keys, wide, i);
        const int64_t place = positions[d.bucket_of_bin[(key - j.seen.least) >> d.shift]]++;
        put_key(distributed, wide, place, key);
        __builtin_prefetch(distributed + place * (wide ? 8 : 4) + CACHE_LINE,
                           1); /* too many streams */
        if (leaves_position)
            put_key(j.keys, wide, i, (uint64_t)place);
    }
}

static bool distribute(const job *j, distributor d)
{
    uint32_t *positions = (uint32_t *)d.scratch;
    if (!lay_out(j, d, positions))
        return false;
    if (j->wide && j->inverse)
        distribute_keys(*j, d, positions, true, true);
    else if (j->wide)
        distribute_keys(*j, d, positions, true, false);
    else if (j->inverse)
        distribute_keys(*j, d, positions, false, true);
    else
        distribute_keys(*j, d, positions, false, false);
    return true;
}

/* A block takes the buckets that start among its own elements' numbers. */
static void sort_buckets(const job *j, distributor d)
{
    int64_t b = 0, rank = 0;
    while (d.starts[b] < j->elements.first)
        b++;
    const int64_t first = d.starts[b];
    for (; d.starts[b] < j->elements.end; b++)
        if (d.starts[b + 1] > d.starts[b])
            rank =
                tk_sort_bucket(j, (char *)bucket_keys(j) + d.starts[b] * j->tiling->key_bytes,
                               d.starts[b + 1] - d.starts[b],
                               j->inverse ? bucket_ranks(j) + d.starts[b] : NULL, rank, d.scratch);
    summary_of(j, j->block)->merged = (range){first, d.starts[b]};
    summary_of(j, j->block)->values = rank;
}

/* Writes whole groups of equal keys, up to the first that ends at `stop` or later. A repeated key
 * writes over its own entry, which spares a branch. */
HOT void write_groups(job j, bool wide, range *left, int64_t stop, int64_t *next_rank)
{
    const void *keys = bucket_keys(&j);
    const int64_t end = left->end;
    int64_t i = left->first, rank = *next_rank;
    uint64_t before = key_at(keys, wide, i);
    for (int64_t head = i; i < end && (i < stop || key_at(keys, wide, i) == before); i++) {
        const uint64_t key = key_at(keys, wide, i);
        rank += key != before;
        head = key != before ? i : head;
        before = key;
        put_value(&j, rank, key, i + 1 - head);
    }
    left->first = i;
    *next_rank = rank + 1;
}

/* Keys that occur once go by the vector. Where there are none, the stage is tried less and less. */
static void write_bucket_values(const job *j, range left, int64_t rank)
{
    const int64_t key_bytes = j->tiling->key_bytes;
    const bool by_vectors = j->output_stride == key_bytes && j->output_bytes == key_bytes &&
                            (!j->counts || (j->wide_counts && j->counts_stride == 8));
    for (int64_t stretch = 8; left.first < left.end; stretch *= 2) {
        const int64_t singles =
            !by_vectors
                ? 0
                : j->stages->write_singles(j->output + rank * key_bytes,
                                           j->counts ? j->counts + rank * 8 : NULL,
                                           (const char *)bucket_keys(j) + left.first * key_bytes,
                                           range_length(left), j->tiling->descending);
        left.first += singles;
        rank += singles;
        stretch = singles > 0 ? 8 : stretch;
        if (j->wide)
            write_groups(*j, true, &left, left.first + stretch, &rank);
        else
            write_groups(*j, false, &left, left.first + stretch, &rank);
    }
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
    write_bucket_values(j, own, first_rank);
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
        share_out_bins(j, d);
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
    else if (phase == 5)
        write_buckets(j);
    else if (phase == 6 && j->inverse)
        invert(*j);
    return true;
}
