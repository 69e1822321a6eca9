#include "kernels/unique/ordered.h"

/* ---- Values and counts ---- */

/* The first place, up to `end`, whose key differs from that at `first`. */
static int64_t end_of_group(const void *keys, bool wide, int64_t first, int64_t end)
{
    const uint64_t key = key_at(keys, wide, first);
    int64_t step = 1;
    for (; first + step < end && key_at(keys, wide, first + step) == key; step *= 2)
        first += step;
    for (; step > 0; step /= 2)
        first += first + step < end && key_at(keys, wide, first + step) == key ? step : 0;
    return first + 1;
}

/* Returns the rank after the last. A repeated key writes over its own entry. */
HOT int64_t write_groups(job j, const void *keys, bool wide, range left, int64_t rank)
{
    uint64_t before = key_at(keys, wide, left.first);
    for (int64_t i = left.first, head = i; i < left.end; i++) {
        const uint64_t key = key_at(keys, wide, i);
        rank += key != before;
        head = key != before ? i : head;
        before = key;
        put_value(&j, rank, key, i + 1 - head);
    }
    return rank + 1;
}

static void write_group(const job *j, const void *keys, range *left, int64_t *rank)
{
    const int64_t end = end_of_group(keys, j->wide, left->first, left->end);
    put_value(j, (*rank)++, key_at(keys, j->wide, left->first), end - left->first);
    left->first = end;
}

int64_t tk_write_ordered_keys(const job *j, const void *keys, range left, int64_t rank)
{
    const int64_t key_bytes = j->tiling->key_bytes;
    if (range_length(left) == 0)
        return rank;
    if (j->output_stride != key_bytes || j->output_bytes != key_bytes ||
        (j->counts && (!j->wide_counts || j->counts_stride != 8)))
        return j->wide ? write_groups(*j, keys, true, left, rank)
                       : write_groups(*j, keys, false, left, rank);

    write_group(j, keys, &left, &rank);
    const written_groups done = j->stages->write_groups(
        j->output + rank * key_bytes, j->counts ? (int64_t *)j->counts + rank : NULL,
        (const char *)keys + left.first * key_bytes, range_length(left), j->tiling->descending);
    left.first += done.keys;
    for (rank += done.groups; left.first < left.end;)
        write_group(j, keys, &left, &rank);
    return rank;
}

/* ---- An input that is in order ---- */

trend tk_trend_before(const job *j, int block)
{
    trend all = {0};
    for (int other = 0; other < block; other++) {
        const summary *own = summary_of(j, other);
        all.rises += own->trend.rises;
        all.falls += own->trend.falls;
        if (other + 1 < j->blocks) {
            all.rises += summary_of(j, other + 1)->first_key > own->last_key;
            all.falls += summary_of(j, other + 1)->first_key < own->last_key;
        }
    }
    return all;
}

HOT void write_inverse(job j, bool wide, bool wide_inverse, int64_t rank, int64_t step)
{
    j.wide_inverse = wide_inverse;
    uint64_t before = key_at(j.keys, wide, j.elements.first);
#pragma GCC unroll 4
    for (int64_t i = j.elements.first; i < j.elements.end; i++) {
        const uint64_t key = key_at(j.keys, wide, i);
        rank += key != before ? step : 0;
        before = key;
        put_inverse(&j, i, rank);
    }
}

HOT void reverse(void *restrict to, const void *restrict from, bool wide, range part)
{
    int64_t i = part.first, last = part.first + part.end - 1;
    for (; i + 16 <= part.end;
         i += 16) /* a fixed length, which the compiler turns into vector code */
        for (int k = 0; k < 16; k++)
            put_key(to, wide, i + k, key_at(from, wide, last - i - k));
    for (; i < part.end; i++)
        put_key(to, wide, i, key_at(from, wide, last - i));
}

/* Where the first group that starts in a block, or after it, does. */
static int64_t first_head(const job *j, int block)
{
    const int64_t n = j->tiling->total_length,
                  first = block < j->blocks ? elements_of(j, block).first : n;
    return first == 0 ? 0 : end_of_group(j->keys, j->wide, first - 1, n);
}

/* The groups before the one that a block starts in. */
static int64_t groups_before(const job *j, int block)
{
    const trend earlier = tk_trend_before(j, block);
    return earlier.rises + earlier.falls;
}

/* One phase does it all. A block writes the groups that start among its elements. */
void tk_unique_in_order(const job *j, int phase)
{
    if (phase != 1)
        return;
    const int64_t last = groups_before(j, j->blocks), earlier = groups_before(j, j->block);
    const bool backwards = j->tiling->sorted && tk_trend_before(j, j->blocks).falls > 0;
    const range own = {first_head(j, j->block), first_head(j, j->block + 1)};
    if (j->block == 0)
        *(int64_t *)j->call->buffers[UNIQUE_COUNT] = last + 1;

    if (!backwards) {
        tk_write_ordered_keys(j, j->keys, own, earlier + (own.first > j->elements.first));
    } else {
        if (j->wide)
            reverse(buffer(j, 0), j->keys, true, own);
        else
            reverse(buffer(j, 0), j->keys, false, own);
        const bool shares_last = j->block + 1 == j->blocks || own.end > j->elements.end;
        tk_write_ordered_keys(j, buffer(j, 0), own,
                              last - groups_before(j, j->block + 1) + !shares_last);
    }

    const int64_t rank = backwards ? last - earlier : earlier, step = backwards ? -1 : 1;
    if (j->inverse && j->wide)
        write_inverse(*j, true, j->wide_inverse, rank, step);
    else if (j->inverse && j->wide_inverse)
        write_inverse(*j, false, true, rank, step);
    else if (j->inverse)
        write_inverse(*j, false, false, rank, step);
}
