/* unique for few distinct values: each block numbers its own in a dictionary, in the order in which
 * it meets them. One block then merges the dictionaries, which are small. */
#include <string.h>

#include "kernels/hwy/sort.h"
#include "kernels/unique/pages.h"

typedef struct entry {
    uint64_t key;
    int64_t count;
} entry;

/* A block's area: its entries, and then its slots. Once the entries are merged, the slots' memory
 * holds each entry's rank. */
static entry *entries_of(const job *j, int block)
{
    return area_of(j, block);
}

static uint32_t *slots_of(const job *j, int block)
{
    return (uint32_t *)(entries_of(j, block) + j->tiling->hash_entries);
}

/* The birthday test. Were there no more values than a dictionary holds, 4 * sqrt of that many
 * elements, drawn at random, would have eight repeats among them. */
static bool looks_all_distinct(const job *j)
{
    enum { MOST_SAMPLES = 512 };
    const int64_t count = range_length(j->elements);
    const int64_t samples =
        min64(MOST_SAMPLES, INT64_C(4) << (bits_in((uint64_t)j->tiling->hash_entries - 1) + 1) / 2);
    const uint64_t slots = 2 * (uint64_t)samples;
    if (j->call->plan->split == UNIQUE_HASH || j->tiling->hash_entries < samples)
        return false;
    int64_t *met = memset(area_of(j, j->block), 0, slots * sizeof *met); /* an element of each */
    for (uint64_t i = 0, state = 1; i < (uint64_t)samples; i++) {
        state = state * FIBONACCI_MULTIPLIER + 1;
        const int64_t element = (int64_t)hash_to_slot(state >> 24, (uint64_t)count);
        const uint64_t key = key_at(j->keys, j->wide, j->elements.first + element);
        int64_t *earlier = &met[hash_to_slot(key, slots)];
        if (*earlier != element && key_at(j->keys, j->wide, j->elements.first + *earlier) == key)
            return false;
        *earlier = element;
    }
    return true;
}

/* Returns the number of entries; or -1 on meeting too many values, or keys that crowd the slots.
 * The budget of probes is what keeps this linear on any input. */
HOT int64_t fill_dictionary(job j, bool wide)
{
    const int64_t most = j.tiling->hash_entries;
    const int slot_bits = bits_in((uint64_t)(4 * most - 1)); /* 4 to 8 for each entry */
    const uint64_t last_slot = (UINT64_C(1) << slot_bits) - 1;
    entry *entries = entries_of(&j, j.block);
    uint32_t *slots = memset(slots_of(&j, j.block), 0, sizeof *slots << slot_bits); /* an id + 1 */
    uint32_t *ids = buffer(&j, 0);

    int64_t used = 0, probes_left = 2 * range_length(j.elements);
    for (int64_t i = j.elements.first; i < j.elements.end; i++) {
        const uint64_t key = key_at(j.keys, wide, i);
        uint64_t slot = key * FIBONACCI_MULTIPLIER >> (64 - slot_bits);
        for (; __builtin_expect(!slots[slot] || entries[slots[slot] - 1].key != key, 0);
             slot = (slot + 1) & last_slot) {
            if (slots[slot] ? --probes_left < 0 : used == most)
                return -1;
            if (!slots[slot]) {
                entries[used] = (entry){key, 0};
                slots[slot] = (uint32_t)++used;
                break;
            }
        }
        const uint32_t id = slots[slot] - 1;
        entries[id].count++;
        ids[i] = id;
    }
    return used;
}

/* Sorts all the dictionaries' keys and drops the repeats. Returns how many remain. */
static int64_t collect_keys(const job *j, uint64_t *keys)
{
    int64_t count = 0, distinct = 0;
    for (int block = 0; block < j->blocks; block++)
        for (int64_t i = 0; i < summary_of(j, block)->entries; i++)
            keys[count++] = entries_of(j, block)[i].key;
    tk_sort_64(keys, count);
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || keys[i] != keys[distinct - 1])
            keys[distinct++] = keys[i];
    return distinct;
}

/* There is at most an entry for every two elements, so each array here fits in half a buffer. */
static void merge(job j)
{
    const int64_t half = ceil_div(j.tiling->total_length, 2);
    uint64_t *keys = buffer(&j, 1);
    const int64_t distinct = collect_keys(&j, keys);
    int64_t *totals = memset(keys + half, 0, (size_t)distinct * sizeof *totals);
    int64_t *ranks = (int64_t *)buffer(&j, 0) + half;

    /* The dictionaries in turn, each in its own order, meet the values in the input's order. */
    int64_t met = 0;
    for (int block = 0; block < j.blocks; block++) {
        const entry *entries = entries_of(&j, block);
        for (int64_t i = 0; i < summary_of(&j, block)->entries; i++) {
            const int64_t place = count_below((sorted_run){keys, distinct}, entries[i].key);
            if (totals[place] == 0)
                ranks[place] = j.tiling->sorted ? place : met++;
            totals[place] += entries[i].count;
            slots_of(&j, block)[i] = (uint32_t)ranks[place];
        }
    }
    for (int64_t place = 0; place < distinct; place++)
        put_value(&j, ranks[place], keys[place], totals[place]);
    *(int64_t *)j.call->buffers[UNIQUE_COUNT] = distinct;
}

void tk_unique_by_hash(const job *j, int phase)
{
    summary *own = summary_of(j, j->block);
    if (phase == 1)
        own->paged = tk_keys_share_pages(j);
    if (own->paged)
        tk_unique_by_pages(j, phase);
    else if (phase == 1)
        own->entries = looks_all_distinct(j) ? -1
                       : j->wide             ? fill_dictionary(*j, true)
                                             : fill_dictionary(*j, false);
    else if (phase == 2 && j->block == 0)
        merge(*j);
    else if (phase == 3 && j->inverse)
        tk_unique_invert(j, buffer(j, 0), false, 0, slots_of(j, j->block));
}
