/* Two radix passes sort a bucket's words by their keys' top bits. Those are enough to tell nearly
 * all keys apart, whatever their width, and the few that are left out of order are settled as they
 * are met. */
#include "kernels/unique/sort_bucket.h"

#include <string.h>

#include "kernels/hwy/sort.h"

/* Most buckets get the usual words, so that their shifts are constants. */
enum { MOST_PASS_BITS = 10, USUAL_INDEX_BITS = 12, USUAL_DIGIT_BITS = 2 * MOST_PASS_BITS };

typedef struct bucket {
    const void *keys;
    uint32_t *words;
    uint64_t *unsettled; /* room for a run of words that agree */
    int64_t count;
    uint64_t least;
    int index_bits;
} bucket;

/* It leaves the memory system idle, and so also asks for an array that is soon wanted: a line for
 * every `per_line` words. */
HOT void distribute(uint32_t *restrict to, const uint32_t *restrict from, int64_t count, int shift,
                    uint32_t mask, uint32_t *restrict positions, const char *prefetch_at,
                    int per_line)
{
    int64_t i = 0;
    for (; i + per_line <= count; i += per_line, prefetch_at += CACHE_LINE) {
        prefetch_line(TO_L2, prefetch_at, 0);
#pragma GCC unroll 16
        for (int k = 0; k < per_line; k++)
            to[positions[from[i + k] >> shift & mask]++] = from[i + k];
    }
    for (; i < count; i++)
        to[positions[from[i] >> shift & mask]++] = from[i];
}

HOT void sort_words(uint32_t *restrict words, uint32_t *restrict spare, int64_t count,
                    int index_bits, int digit_bits, const void *next_keys, const void *ranks)
{
    const int high_bits = (digit_bits + 1) / 2, high_shift = index_bits + digit_bits - high_bits;
    const uint32_t low_mask = (1U << (digit_bits - high_bits)) - 1,
                   high_mask = (1U << high_bits) - 1;
    uint32_t low[1 << MOST_PASS_BITS], high[1 << MOST_PASS_BITS];
    memset(low, 0, sizeof *low << high_bits);
    memset(high, 0, sizeof *high << high_bits);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        const uint32_t word = words[i];
        low[word >> index_bits & low_mask]++;
        high[word >> high_shift]++;
    }
#pragma GCC unroll 4
    for (uint32_t digit = 0, low_start = 0, high_start = 0; digit <= high_mask; digit++) {
        const uint32_t lows = low[digit], highs = high[digit];
        low[digit] = low_start;
        high[digit] = high_start;
        low_start += lows;
        high_start += highs;
    }
    distribute(spare, words, count, index_bits, low_mask, low, ranks, 16);
    distribute(words, spare, count, high_shift, UINT32_MAX, high, next_keys, 8);
}

/* Sorts the words that agree with the one at `at` by the rest of their keys, and returns where they
 * start. The bits that are shifted out are among those that agree. */
static __attribute__((noinline)) int64_t settle(const bucket *b, bool wide, int64_t at)
{
    const uint32_t mask = (1U << b->index_bits) - 1, digits = b->words[at] & ~mask;
    int64_t first = at, count = 0;
    while (first > 0 && (b->words[first - 1] & ~mask) == digits)
        first--;
    uint32_t *words = b->words + first;
    for (; first + count < b->count && (words[count] & ~mask) == digits; count++)
        b->unsettled[count] = (key_at(b->keys, wide, words[count] & mask) - b->least)
                                  << b->index_bits |
                              (words[count] & mask);
    tk_sort_64(b->unsettled, count);
    for (int64_t i = 0; i < count; i++)
        words[i] = digits | ((uint32_t)b->unsettled[i] & mask);
    return first;
}

/* How far the keys have been put in order. */
typedef struct progress {
    int64_t at, rank;
} progress;

/* Goes on until a key is less than the one before it. sorted[0] is the least key, and the bucket
 * follows it. */
HOT progress gather_keys(const bucket *b, bool wide, bool ranked, void *sorted, uint32_t *ranks,
                         progress p)
{
    const void *keys = b->keys;
    const uint32_t *words = b->words, mask = (1U << b->index_bits) - 1;
    uint64_t before = key_at(sorted, wide, p.at);
#pragma GCC unroll 4
    for (const int64_t count = b->count; p.at < count; p.at++) {
        const uint32_t index = words[p.at] & mask;
        const uint64_t key = key_at(keys, wide, index);
        if (__builtin_expect(key < before, 0))
            break;
        p.rank += before < key;
        before = key;
        put_key(sorted, wide, p.at + 1, key);
        if (ranked)
            ranks[index] = (uint32_t)p.rank;
    }
    return p;
}

static __attribute__((noinline)) progress gather_ordered(const bucket *b, bool wide, void *sorted,
                                                         uint32_t *ranks, progress p)
{
    if (wide)
        return ranks ? gather_keys(b, true, true, sorted, ranks, p)
                     : gather_keys(b, true, false, sorted, NULL, p);
    return ranks ? gather_keys(b, false, true, sorted, ranks, p)
                 : gather_keys(b, false, false, sorted, NULL, p);
}

int64_t tk_sort_bucket(const job *j, void *keys, int64_t count, uint32_t *ranks, int64_t first_rank,
                       char *scratch)
{
    if (!ranks && !j->wide) { /* narrow keys with nothing to carry along suit vectors better */
        tk_sort_32(memcpy(scratch, keys, (size_t)count * sizeof(uint32_t)), count);
        memcpy(keys, scratch, (size_t)count * sizeof(uint32_t));
        return first_rank + j->stages->find_trend(keys, count).rises + 1;
    }
    const int64_t padded = round_up(count + 1, CACHE_LINE / 4), key_bytes = j->tiling->key_bytes;
    uint32_t *words = (uint32_t *)scratch, *spare = words + padded;
    bucket b = {keys, words, (uint64_t *)(spare + 2 * padded), count,
                .index_bits = bits_in((uint64_t)count - 1)};

    /* More digits would cost more in counters than they save in settling. */
    if (b.index_bits == USUAL_INDEX_BITS - 1)
        b.index_bits = USUAL_INDEX_BITS;
    const int digit_bits = (int)min64(32 - b.index_bits, 2 * max64(4, b.index_bits - 1));
    const void *next_keys = (char *)keys + count * key_bytes, *prefetch_at = ranks ? ranks : keys;
    b.least = j->stages->abridge(words, keys, count, b.index_bits, digit_bits);
    if (b.index_bits == USUAL_INDEX_BITS)
        sort_words(words, spare, count, USUAL_INDEX_BITS, USUAL_DIGIT_BITS, next_keys, prefetch_at);
    else
        sort_words(words, spare, count, b.index_bits, digit_bits, next_keys, prefetch_at);

    progress p = {0, first_rank};
    put_key(spare, j->wide, 0, b.least);
    while ((p = gather_ordered(&b, j->wide, spare, ranks, p)).at < count)
        for (const int64_t first = settle(&b, j->wide, p.at); p.at > first; p.at--)
            p.rank -= key_at(spare, j->wide, p.at) != key_at(spare, j->wide, p.at - 1);
    if (j->tiling->sorted)
        memcpy(keys, (const char *)spare + key_bytes, (size_t)(count * key_bytes));
    return p.rank + 1;
}
