#include "kernels/unique/first_seen.h"

#include <string.h>

#include "kernels/unique/buckets.h"

/* At the place of a value's first key: how often it occurs, and later its rank. Elsewhere 0. */
static uint32_t *tallies_of(const job *j)
{
    return bucket_ranks(j) + j->tiling->total_length;
}

void tk_link_to_firsts(const job *j, range bucket, range ranks, uint32_t *scratch)
{
    uint32_t *links = bucket_ranks(j), *tallies = tallies_of(j);
    memset(tallies + bucket.first, 0, (size_t)range_length(bucket) * sizeof *tallies);
    for (int64_t place = bucket.end - 1; place >= bucket.first; place--)
        scratch[links[place] - ranks.first] = (uint32_t)place;
    for (int64_t place = bucket.first; place < bucket.end; place++) {
        links[place] = scratch[links[place] - ranks.first];
        tallies[links[place]]++;
    }
}

int64_t tk_count_firsts(const job *j, range places)
{
    const uint32_t *tallies = tallies_of(j);
    int64_t firsts = 0;
    for (int64_t place = places.first; place < places.end; place++)
        firsts += tallies[place] != 0;
    return firsts;
}

/* The buckets are too many for the hardware to follow, so the places to come are asked for. */
enum { AHEAD = 24 };

HOT int64_t place_ahead(const job *j, bool wide, int64_t element)
{
    return (int64_t)key_at(j->keys, wide, min64(element + AHEAD, j->elements.end - 1));
}

HOT int64_t write_firsts(job j, bool wide, int64_t rank)
{
    uint32_t *tallies = tallies_of(&j);
    const char *keys = bucket_keys(&j);
    for (int64_t i = j.elements.first; i < j.elements.end; i++) {
        const int64_t place = (int64_t)key_at(j.keys, wide, i), later = place_ahead(&j, wide, i);
        prefetch_line(FOR_STORES, tallies + later, 0);
        prefetch_line(TO_L1, keys, later * (wide ? 8 : 4));
        if (tallies[place] == 0)
            continue;
        put_value(&j, rank, key_at(keys, wide, place), tallies[place]);
        tallies[place] = (uint32_t)rank++;
    }
    return rank;
}

void tk_write_firsts(const job *j, int64_t rank)
{
    rank = j->wide ? write_firsts(*j, true, rank) : write_firsts(*j, false, rank);
    if (j->block == j->blocks - 1)
        *(int64_t *)j->call->buffers[UNIQUE_COUNT] = rank;
}

void tk_invert_by_links(const job *shared)
{
    const job j = *shared;
    const uint32_t *links = bucket_ranks(&j), *ranks = tallies_of(&j);
    for (int64_t i = j.elements.first; i < j.elements.end; i++) {
        prefetch_line(TO_L1, links + place_ahead(&j, j.wide, i), 0);
        prefetch_line(TO_L1, ranks + place_ahead(&j, j.wide, i), 0);
        put_inverse(&j, i, ranks[links[key_at(j.keys, j.wide, i)]]);
    }
}
