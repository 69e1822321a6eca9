/* unique by direct counting: each block has a table with a slot for every key in the range. */
#include <string.h>

#include "kernels/unique/job.h"

enum { SLOTS_IN_LINE = CACHE_LINE / sizeof(uint32_t) };

static int64_t slots_of(const job *j)
{
    return round_up((int64_t)(j->seen.most - j->seen.least) + 1, SLOTS_IN_LINE);
}

static uint32_t *table_of(const job *j, int block)
{
    return (uint32_t *)buffer(j, 0) + block * slots_of(j);
}

/* Sorted ranks take the place of the totals, which are in the cache. Others have a table of their
 * own, after the last block's. */
static uint32_t *ranks_of(const job *j)
{
    return table_of(j, j->tiling->sorted ? 0 : j->blocks);
}

static range own_slots(const job *j)
{
    return items_of(partition(slots_of(j) / SLOTS_IN_LINE, j->blocks, j->block), SLOTS_IN_LINE,
                    slots_of(j));
}

/* An element's slot is the low 32 bits of its entry here, less the origin. */
typedef struct slot_source {
    const void *entries;
    uint32_t origin;
} slot_source;

static slot_source slot_source_of(const job *j)
{
    return j->tiling->counts_in_place ? (slot_source){j->call->buffers[UNIQUE_INPUT],
                                                      (uint32_t)(j->seen.least ^ j->code.sign)}
                                      : (slot_source){j->keys, (uint32_t)j->seen.least};
}

HOT void count_keys(uint32_t *table, slot_source from, bool wide, range elements)
{
#pragma GCC unroll 4
    for (int64_t i = elements.first; i < elements.end; i++)
        table[(uint32_t)key_at(from.entries, wide, i) - from.origin]++;
}

static void count(const job *j)
{
    uint32_t *table = memset(table_of(j, j->block), 0, (size_t)slots_of(j) * sizeof *table);
    if (j->seen.least == j->seen.most) /* each increment would wait for the one before */
        table[0] = (uint32_t)range_length(j->elements);
    else if (j->wide)
        count_keys(table, slot_source_of(j), true, j->elements);
    else
        count_keys(table, slot_source_of(j), false, j->elements);
}

/* The loops over one line have a fixed length, which the compiler turns into vector code. */
static void add_line(uint32_t *restrict earlier, uint32_t *restrict later, bool keep_owner)
{
    for (int i = 0; i < SLOTS_IN_LINE; i++) {
        const uint32_t moved = keep_owner && earlier[i] == 0 ? 0 : later[i];
        earlier[i] += moved;
        later[i] -= moved;
    }
}

/* Each key's total goes to the first table; or for first_seen, to that of the first block with it.
 */
static void add_up(const job *j)
{
    const range slots = own_slots(j);
    const int64_t stride = slots_of(j);
    uint32_t *tables = table_of(j, 0);
    for (int64_t line = slots.first; line < slots.end; line += SLOTS_IN_LINE)
        for (int earlier = 0; earlier < (j->tiling->sorted ? 1 : j->blocks); earlier++)
            for (int later = earlier + 1; later < j->blocks; later++)
                add_line(tables + earlier * stride + line, tables + later * stride + line,
                         !j->tiling->sorted);
}

static int64_t tally(const uint32_t *table, range slots)
{
    int64_t used = 0;
    for (int64_t line = slots.first; line < slots.end; line += SLOTS_IN_LINE) {
        int in_line = 0;
        for (int i = 0; i < SLOTS_IN_LINE; i++)
            in_line += table[line + i] != 0;
        used += in_line;
    }
    return used;
}

/* The used slots are listed without a branch first, since they may be scattered at random. */
static void write_sorted(const job *shared)
{
    enum { BATCH = 256 };
    uint32_t *table = ranks_of(shared);
    const range slots = own_slots(shared);
    int64_t rank = tk_unique_first_rank(shared);
    const job j = *shared;
    for (int64_t first = slots.first; first < slots.end; first += BATCH) {
        uint8_t used[BATCH] = {0};
        int found = 0;
        for (int i = 0; i < min64(BATCH, slots.end - first); i++) {
            used[found] = (uint8_t)i;
            found += table[first + i] != 0;
        }
        for (int i = 0; i < found; i++, rank++) {
            const int64_t slot = first + used[i];
            put_value(&j, rank, j.seen.least + (uint64_t)slot, table[slot]);
            table[slot] = (uint32_t)rank;
        }
    }
}

static void write_first_seen(const job *shared)
{
    uint32_t *totals = table_of(shared, shared->block), *ranks = ranks_of(shared);
    int64_t rank = tk_unique_first_rank(shared);
    const job j = *shared;
    const slot_source from = slot_source_of(shared);
    const int64_t end = rank + summary_of(&j, j.block)->firsts;
    for (int64_t i = j.elements.first; rank < end; i++) {
        const uint32_t slot = (uint32_t)key_at(from.entries, j.wide, i) - from.origin;
        if (totals[slot] == 0)
            continue;
        ranks[slot] = (uint32_t)rank;
        put_value(&j, rank++, j.seen.least + slot, totals[slot]);
        totals[slot] = 0;
    }
}

void tk_unique_by_table(const job *j, int phase)
{
    const bool sorted = j->tiling->sorted;
    if (phase == 1)
        count(j);
    else if (phase == 2)
        add_up(j);
    else if (phase == 3 && sorted)
        summary_of(j, j->block)->values = tally(table_of(j, 0), own_slots(j));
    else if (phase == 3)
        summary_of(j, j->block)->firsts = tally(table_of(j, j->block), (range){0, slots_of(j)});
    else if (phase == 4)
        (sorted ? write_sorted : write_first_seen)(j);
    else if (phase == 5 && j->inverse)
        tk_unique_invert(j, slot_source_of(j).entries, j->wide, slot_source_of(j).origin,
                         ranks_of(j));
}
