#include "kernels/unique/merge.h"

#include <string.h>

static sorted_run sorted_slice(const job *j, int block)
{
    const range elements = elements_of(j, block);
    return (sorted_run){slice(j, 0, block, elements.first), range_length(elements)};
}

/* Where a block's range starts: the greatest bound, with no index in it, that has no more words
 * below it than the earlier blocks have elements. It is found a bit at a time. */
static uint64_t bound_of(const job *j, int block, int index_bits)
{
    const int64_t wanted = elements_of(j, block).first;
    uint64_t bound = 0;
    for (int bit = 63; block > 0 && bit >= index_bits; bit--) {
        const uint64_t trial = bound | UINT64_C(1) << bit;
        int64_t below = 0;
        for (int other = 0; other < j->blocks; other++)
            below += count_below(sorted_slice(j, other), trial);
        bound = below <= wanted ? trial : bound;
    }
    return bound;
}

/* Each choice waits for the load that the last one decided, so the merge works from both ends at
 * once. In as many steps as the shorter run has words, neither end can run out. */
static void merge(uint64_t *to, sorted_run a, sorted_run b)
{
    for (int64_t steps; (steps = min64(a.count, b.count)) > 0;) {
        const uint64_t *a_end = a.words + a.count, *b_end = b.words + b.count;
        uint64_t *end = to + a.count + b.count;
        for (; steps > 0; steps--) {
            const uint64_t a_low = *a.words, b_low = *b.words, a_high = a_end[-1],
                           b_high = b_end[-1];
            const int64_t b_first = b_low < a_low, a_last = b_high < a_high;
            *to++ = b_first ? b_low : a_low;
            *--end = a_last ? a_high : b_high;
            a.words += 1 - b_first;
            b.words += b_first;
            a_end -= a_last;
            b_end -= 1 - a_last;
        }
        a.count = a_end - a.words;
        b.count = b_end - b.words;
    }
    memcpy(to, a.count ? a.words : b.words, (size_t)(a.count + b.count) * sizeof *to);
}

/* The block's area lists where its runs start. */
void tk_start_merging(const job *j, int index_bits)
{
    summary *own = summary_of(j, j->block);
    own->merged = j->elements;
    if (j->blocks == 1)
        return;
    const bool last = j->block == j->blocks - 1;
    const uint64_t low = bound_of(j, j->block, index_bits),
                   high = last ? 0 : bound_of(j, j->block + 1, index_bits);
    int64_t before = 0;
    for (int other = 0; other < j->blocks; other++)
        before += count_below(sorted_slice(j, other), low);

    uint64_t *to = slice(j, 1, j->block, before);
    int64_t *starts = area_of(j, j->block);
    starts[0] = 0;
    for (int other = 0; other < j->blocks; other += 2, starts++) {
        sorted_run pair[2] = {{to, 0}, {to, 0}};
        for (int i = 0; i < 2 && other + i < j->blocks; i++) {
            const sorted_run all = sorted_slice(j, other + i);
            const int64_t first = count_below(all, low);
            pair[i] = (sorted_run){all.words + first,
                                   (last ? all.count : count_below(all, high)) - first};
        }
        merge(to + starts[0], pair[0], pair[1]);
        starts[1] = starts[0] + pair[0].count + pair[1].count;
    }
    own->merged = (range){before, before + starts[0]};
}

void tk_finish_merging(const job *j)
{
    const int64_t first = summary_of(j, j->block)->merged.first;
    int64_t *starts = area_of(j, j->block);
    for (int runs = (j->blocks + 1) / 2, from = 1; runs > 1; runs = (runs + 1) / 2, from = !from) {
        const uint64_t *words = slice(j, from, j->block, first);
        for (int i = 0; i < runs; i += 2) {
            const int64_t start = starts[i], middle = starts[i + 1],
                          end = starts[min64(i + 2, runs)];
            merge(slice(j, !from, j->block, first) + start,
                  (sorted_run){words + start, middle - start},
                  (sorted_run){words + middle, end - middle});
            starts[i / 2 + 1] = end;
        }
    }
}
