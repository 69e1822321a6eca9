/* unique by sorting. Each element becomes one word, its key above its index; equal keys then lie
 * together, in the input's order. A head is the place where such a group starts. */
#include <string.h>

#include "kernels/hwy/sort.h"
#include "kernels/unique/distribute.h"
#include "kernels/unique/merge.h"
#include "kernels/unique/ordered.h"
#include "kernels/unique/radix.h"

_Static_assert(UNIQUE_PADDING * sizeof(uint64_t) >= SORT_PADDING, "slices must be padded apart");

static packing packing_of(const job *j)
{
    const int index_bits =
        j->inverse || !j->tiling->sorted ? bits_in((uint64_t)j->tiling->total_length) : 0;
    return (packing){j->seen.least,
                     (int)max64(0, bits_in(j->seen.most - j->seen.least) + index_bits - 64),
                     index_bits};
}

HOT int64_t index_in(uint64_t word, packing how)
{
    return (int64_t)(word & ((UINT64_C(1) << how.index_bits) - 1));
}

HOT uint64_t key_in(const job *j, uint64_t word, packing how)
{
    return how.dropped_bits ? key_at(j->keys, j->wide, index_in(word, how))
                            : (word >> how.index_bits) + how.least;
}

static uint8_t *marks_of(const job *j)
{
    return (uint8_t *)j->call->workspace + j->tiling->marks_offset;
}

static bool radix_pays(const job *j, packing how, int64_t count)
{
    return j->call->plan->budget.vector_bytes < 64 && count >= RADIX_LEAST_WORDS &&
           how.index_bits < 32 &&
           bits_in(j->seen.most - j->seen.least) <= RADIX_PASSES * RADIX_BITS;
}

static void sort_slice(const job *j, packing how)
{
    const int64_t first = j->elements.first, count = range_length(j->elements);
    uint64_t *words = slice(j, 0, j->block, first), *spare = slice(j, 1, j->block, first);
    const void *keys = j->keys + first * j->tiling->key_bytes;
    if (!j->wide && how.index_bits == 0) { /* at half the width, twice as fast */
        tk_sort_32(memcpy(spare, keys, (size_t)count * sizeof(uint32_t)), count);
        j->stages->pack(words, spare, count, first, how);
    } else if (how.index_bits > 0 && radix_pays(j, how, count)) {
        j->stages->pack(spare, keys, count, first, how);
        tk_radix_sort(words, spare, count, how.index_bits);
    } else {
        j->stages->pack(words, keys, count, first, how);
        tk_sort_64(words, count);
    }
    if (!j->tiling->sorted)
        memset(marks_of(j) + first, 0, (size_t)round_up(count, 64));
}

/* ---- Heads ---- */

/* A block's merged words, and in the other buffer the heads among them. */
typedef struct groups {
    uint64_t *words;
    int64_t *heads;
    int64_t length;
} groups;

static groups groups_of(const job *j)
{
    const range merged = summary_of(j, j->block)->merged;
    return (groups){slice(j, merged_buffer(j), j->block, merged.first),
                    (int64_t *)slice(j, !merged_buffer(j), j->block, merged.first),
                    range_length(merged)};
}

/* Lists the heads when keys did not fit in their words. Words that agree are sorted again, by as
 * many of their `unseen` low bits as fit. That recurs once at most, short of 2^32 elements. */
// NOLINTNEXTLINE(misc-no-recursion)
static int64_t *refine(const job *j, groups g, range words, packing how, int unseen, int64_t *next)
{
    for (int64_t first = words.first, end; first < words.end; first = end) {
        for (end = first + 1;
             end < words.end && (g.words[end] ^ g.words[first]) >> how.index_bits == 0;)
            end++;
        if (end - first == 1 || unseen == 0) {
            *next++ = first;
            continue;
        }
        const int rest = (int)max64(0, unseen + how.index_bits - 64);
        for (int64_t i = first; i < end; i++)
            g.words[i] = (key_in(j, g.words[i], how) - how.least) >> rest << how.index_bits |
                         (uint64_t)index_in(g.words[i], how);
        tk_sort_64(g.words + first, end - first);
        next = refine(j, g, (range){first, end}, how, rest, next);
    }
    return next;
}

static void find_groups(const job *j, packing how)
{
    const groups g = groups_of(j);
    int64_t count = j->stages->find_heads(g.heads, g.words, g.length, how.index_bits);
    if (how.dropped_bits && count < g.length)
        count = refine(j, g, (range){0, g.length}, how, how.dropped_bits, g.heads) - g.heads;
    if (count > 0 && has_distinct_nans(j) && key_in(j, g.words[g.length - 1], how) == j->code.ones)
        for (int64_t at = g.heads[count - 1] + 1; at < g.length; at++)
            g.heads[count++] = at;
    g.heads[count] = g.length; /* in the padding */
    summary_of(j, j->block)->values = count;

    uint8_t *marks = marks_of(j);
    for (int64_t i = 0; !j->tiling->sorted && i < count; i++)
        marks[index_in(g.words[g.heads[i]], how)] = 1;
}

/* ---- first_seen: a value's rank is the number of marked elements before its first ---- */

/* For 64 elements. */
typedef struct cell {
    uint64_t marks;
    uint64_t earlier : 48; /* marks in the same block */
    uint64_t block : 16;
} cell;

static cell *cells_of(const job *j)
{
    return (cell *)(j->call->workspace + j->tiling->cells_offset);
}

static void tally_marks(const job *j)
{
    uint64_t marked = 0;
    for (int64_t first = j->elements.first; first < j->elements.end; first += 64) {
        uint64_t eights[8], bits = 0;
        memcpy(eights, marks_of(j) + first, sizeof eights);
        for (int i = 0; i < 8; i++) /* the multiplier gathers the low bits of eight bytes */
            bits |= eights[i] * 0x0102040810204080 >> 56 << 8 * i;
        cells_of(j)[first / 64] = (cell){bits, marked, (uint16_t)j->block};
        marked += (uint64_t)__builtin_popcountll(bits);
    }
    summary_of(j, j->block)->firsts = (int64_t)marked;
}

HOT int64_t marks_before(const cell *cells, const int64_t *block_starts, int64_t element)
{
    const cell c = cells[element / 64];
    return block_starts[c.block] + (int64_t)c.earlier +
           __builtin_popcountll(c.marks & ((UINT64_C(1) << element % 64) - 1));
}

/* ---- Writing ---- */

/* The indices are random, so the lines that they lead to are asked for this many words early. */
enum { AHEAD = 24 };
_Static_assert(AHEAD < (int)UNIQUE_PADDING, "looking ahead may read the padding, but no further");

/* Groups are written in batches, by one short loop for each output. */
enum { BATCH = 512 };

typedef struct batch {
    const uint64_t *words;
    const int64_t *heads;
    int64_t count;
    int64_t ranks[BATCH];
} batch;

HOT void write_values(job j, const batch *b, packing how, int64_t output_bytes)
{
    const uint64_t *words = b->words;
    const int64_t *heads = b->heads, count = b->count;
    j.output_bytes = output_bytes;
    for (int64_t i = 0; i < count; i++) {
        if (output_bytes == 8 && how.dropped_bits)
            prefetch_line(TO_L1, j.keys, 8 * index_in(words[heads[i] + AHEAD], how));
        put_value(&j, b->ranks[i], key_in(&j, words[heads[i]], how), heads[i + 1] - heads[i]);
    }
}

/* Where each group is one word, nothing waits for the step from one group to the next. */
HOT void write_inverse(job j, const batch *b, packing how, bool all_distinct)
{
    const uint64_t *words = b->words;
    const int64_t *heads = b->heads, end = heads[b->count];
    for (int64_t at = heads[0], i = 0; at < end; at++, i += all_distinct || at == heads[i + 1]) {
        prefetch_line(FOR_STORES, j.inverse, j.inverse_stride * index_in(words[at + AHEAD], how));
        put_inverse(&j, index_in(words[at], how), b->ranks[i]);
    }
}

static __attribute__((noinline)) void write_batch(const job *j, const batch *b, packing how)
{
    if (j->output_bytes == 8)
        write_values(*j, b, how, 8);
    else if (j->output_bytes == 4)
        write_values(*j, b, how, 4);
    else
        write_values(*j, b, how, j->output_bytes);
    if (j->inverse && b->heads[b->count] - b->heads[0] == b->count)
        write_inverse(*j, b, how, true);
    else if (j->inverse)
        write_inverse(*j, b, how, false);
}

static void write_groups(const job *j, packing how)
{
    const groups g = groups_of(j);
    const bool sorted = j->tiling->sorted;
    const int64_t count = summary_of(j, j->block)->values, first_rank = tk_unique_first_rank(j);
    const cell *cells = cells_of(j);
    int64_t *block_starts = area_of(j, j->block);
    block_starts[0] = 0;
    for (int block = 0; !sorted && block < j->blocks; block++)
        block_starts[block + 1] = block_starts[block] + summary_of(j, block)->firsts;
    memset(g.words + g.length, 0, AHEAD * sizeof *g.words);

    batch b;
    b.words = g.words;
    for (int64_t first = 0; first < count; first += BATCH) {
        b.heads = g.heads + first;
        b.count = min64(BATCH, count - first);
        for (int64_t i = 0; i < b.count; i++)
            b.ranks[i] =
                sorted ? first_rank + first + i
                       : marks_before(cells, block_starts, index_in(g.words[b.heads[i]], how));
        write_batch(j, &b, how);
    }
}

/* One block that has only the keys to sort needs neither words nor buckets. */
static void sort_keys(const job *j)
{
    const range all = {0, j->tiling->total_length};
    tk_sort_32((uint32_t *)j->keys, all.end);
    *(int64_t *)j->call->buffers[UNIQUE_COUNT] = tk_write_ordered_keys(j, j->keys, all, 0);
}

/* Trying buckets first takes a phase. The sorted orders make up for it, with no marks to tally. */
void tk_unique_by_sort(const job *j, int phase)
{
    enum { SORT = 2, START_MERGING, FINISH_MERGING, TALLY, WRITE };
    const bool tries_buckets = j->tiling->buckets > 0 && !has_distinct_nans(j);
    const bool searched =
        tries_buckets && j->blocks > 1 && phase > SORT && summary_of(j, j->block)->searched;
    if (is_left_to_one_block(j, searched)) {
        if (phase == SORT + 1 && j->block == 0) /* once the others have drawn their samples */
            sort_keys(j);
        return;
    }
    if (phase < SORT || (tries_buckets && tk_unique_by_buckets(j, phase)))
        return;
    const packing how = packing_of(j);
    const int duty = tries_buckets && (phase < WRITE || !j->tiling->sorted) ? phase - 1 : phase;
    if (duty == SORT) {
        sort_slice(j, how);
    } else if (duty == START_MERGING) {
        tk_start_merging(j, how.index_bits);
    } else if (duty == FINISH_MERGING) {
        tk_finish_merging(j);
        find_groups(j, how);
    } else if (duty == TALLY && !j->tiling->sorted) {
        tally_marks(j);
    } else if (duty == WRITE) {
        write_groups(j, how);
    }
}
