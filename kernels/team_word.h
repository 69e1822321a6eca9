/* A word that threads share, and counting finished work in it. */
#ifndef KERNELS_TEAM_WORD_H
#define KERNELS_TEAM_WORD_H

#include <stdatomic.h>
#include <stdbool.h>

#include "tiling/base/partition.h"

typedef struct team_word {
    _Alignas(CACHE_LINE) _Atomic uint64_t value;
} team_word;

/* Whoever completes a count sees what the others wrote before they counted, and clears it for its
 * next use. */
static inline bool completes(team_word *count, int64_t more, int64_t whole)
{
    const uint64_t before =
        atomic_fetch_add_explicit(&count->value, (uint64_t)more, memory_order_acq_rel);
    if ((int64_t)before + more < whole)
        return false;
    atomic_store_explicit(&count->value, 0, memory_order_relaxed);
    return true;
}

#endif
