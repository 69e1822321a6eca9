/* A key's top bits name its page, which a block finds in a small hash table, and its low bits a
 * counter there. So an outlier costs one page. One block then adds up the pages. */
#include "kernels/unique/pages.h"

#include <string.h>

#include "kernels/hwy/sort.h"

enum { PAGE = 1 << PAGE_BITS, SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS };
#define NO_PAGE UINT64_MAX

/* A block's area. */
typedef struct directory {
    uint64_t names[SLOTS];
    uint32_t starts[SLOTS]; /* among the block's counters */
} directory;

_Static_assert(SLOTS >= 4 * MOST_PAGES, "most pages must be in their first slot");
_Static_assert(sizeof(directory) <= (1 << 15) / 16 * UNIQUE_ENTRY_BYTES, "it must fit an area");

/* Once they are added up, each holds its key's rank. */
static uint32_t *counters_of(const job *j, int block)
{
    return (uint32_t *)buffer(j, 1) + block * j->tiling->hash_pages * PAGE;
}

HOT uint64_t first_slot(uint64_t name)
{
    return name * FIBONACCI_MULTIPLIER >> (64 - SLOT_BITS);
}

/* That of the page, or the empty one where it would go. */
static uint64_t slot_of(const directory *d, uint64_t name, int64_t *probes_left)
{
    uint64_t slot = first_slot(name);
    for (; d->names[slot] != name && d->names[slot] != NO_PAGE; --*probes_left)
        slot = (slot + 1) % SLOTS;
    return slot;
}

/* Another block may not have made its keys yet. */
static uint64_t key_of_input(const job *j, int64_t element)
{
    cursor at;
    cursor_seek(&at, &j->tiling->input, element);
    uint64_t room;
    key_range seen = {UINT64_MAX, 0};
    j->stages->make_keys(&room, j->call->buffers[UNIQUE_INPUT] + at.offset[0], 1,
                         j->tiling->descending, &seen);
    return seen.least;
}

bool tk_keys_share_pages(const job *j)
{
    enum { SAMPLES = 512 };
    uint64_t *sample = area_of(j, j->block);
    if (j->tiling->hash_pages == 0)
        return false;
    for (int i = 0; i < SAMPLES; i++)
        sample[i] = key_of_input(j, sampled_element(i, j->tiling->total_length / SAMPLES));
    tk_sort_64(sample, SAMPLES);
    int64_t keys = 1, pages = 1;
    for (int i = 1; i < SAMPLES; i++) {
        keys += sample[i] != sample[i - 1];
        pages += sample[i] >> PAGE_BITS != sample[i - 1] >> PAGE_BITS;
    }
    return 3 * pages <= 2 * keys && pages <= j->tiling->hash_pages;
}

/* Returns the number of pages; or -1 on meeting too many, or names that crowd the slots. */
HOT int64_t count_keys(job j, bool wide, bool leaves_ids)
{
    directory *d = area_of(&j, j.block);
    uint32_t *counters = counters_of(&j, j.block), *ids = buffer(&j, 0);
    int64_t used = 0, probes_left = 2 * range_length(j.elements);
    memset(d->names, 0xFF, sizeof d->names);
#pragma GCC unroll 2
    for (int64_t i = j.elements.first; i < j.elements.end; i++) {
        const uint64_t key = key_at(j.keys, wide, i), name = key >> PAGE_BITS;
        uint64_t slot = first_slot(name);
        if (__builtin_expect(d->names[slot] != name, 0)) {
            slot = slot_of(d, name, &probes_left);
            if (probes_left < 0 || (d->names[slot] == NO_PAGE && used == j.tiling->hash_pages))
                return -1;
            if (d->names[slot] == NO_PAGE) {
                d->names[slot] = name;
                d->starts[slot] = (uint32_t)(used++ * PAGE);
                memset(counters + d->starts[slot], 0, PAGE * sizeof *counters);
            }
        }
        const uint32_t id = d->starts[slot] + (uint32_t)key % PAGE;
        counters[id]++;
        if (leaves_ids)
            ids[i] = id;
    }
    return used;
}

/* NULL if the block does not have it. */
static uint32_t *page_of(const job *j, int block, uint64_t name)
{
    const directory *d = area_of(j, block);
    const uint64_t slot = slot_of(d, name, &(int64_t){0});
    return d->names[slot] == name ? counters_of(j, block) + d->starts[slot] : NULL;
}

static int64_t write_page(const job *shared, uint64_t name, int64_t rank)
{
    uint32_t totals[PAGE] = {0};
    uint16_t used[PAGE];
    for (int block = 0; block < shared->blocks; block++) {
        const uint32_t *page = page_of(shared, block, name);
        if (page)
            for (int i = 0; i < PAGE; i++)
                totals[i] += page[i];
    }
    int found = 0;
    for (int i = 0; i < PAGE; i++) {
        used[found] = (uint16_t)i;
        found += totals[i] != 0;
    }
    const job j = *shared;
    for (int i = 0; i < found; i++, rank++) {
        put_value(&j, rank, name << PAGE_BITS | used[i], totals[used[i]]);
        totals[used[i]] = (uint32_t)rank;
    }
    for (int block = 0; j.inverse && block < j.blocks; block++) {
        uint32_t *page = page_of(shared, block, name);
        if (page)
            memcpy(page, totals, sizeof totals);
    }
    return rank;
}

/* The names go after the ids. */
static void merge(const job *j)
{
    uint64_t *names = (uint64_t *)buffer(j, 0) + ceil_div(j->tiling->total_length, 2);
    int64_t count = 0, rank = 0;
    for (int block = 0; block < j->blocks; block++) {
        const directory *d = area_of(j, block);
        for (int slot = 0; slot < SLOTS; slot++) {
            names[count] = d->names[slot];
            count += d->names[slot] != NO_PAGE;
        }
    }
    tk_sort_64(names, count);
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || names[i] != names[i - 1])
            rank = write_page(j, names[i], rank);
    *(int64_t *)j->call->buffers[UNIQUE_COUNT] = rank;
}

void tk_unique_by_pages(const job *j, int phase)
{
    if (phase == 1 && j->wide)
        summary_of(j, j->block)->entries =
            j->inverse ? count_keys(*j, true, true) : count_keys(*j, true, false);
    else if (phase == 1)
        summary_of(j, j->block)->entries =
            j->inverse ? count_keys(*j, false, true) : count_keys(*j, false, false);
    else if (phase == 2 && j->block == 0)
        merge(j);
    else if (phase == 3 && j->inverse)
        tk_unique_invert(j, buffer(j, 0), false, 0, counters_of(j, j->block));
}
