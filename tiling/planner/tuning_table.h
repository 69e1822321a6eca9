/* Measured choices, as the planner sees them. */
#ifndef TILING_PLANNER_TUNING_TABLE_H
#define TILING_PLANNER_TUNING_TABLE_H

#include <string.h>

#include "tiling/planner/operator.h"

enum { MAX_TUNING_ENTRIES = 2048, ISA_NAME_BYTES = 16 };

/* A shape with each length rounded up to a power of two: 1 + its logarithm, and then zeros. */
typedef struct shape_class {
    uint8_t bits[TK_MAX_RANK];
} shape_class;

static inline uint8_t class_of_length(int64_t length)
{
    return (uint8_t)(1 + bits_in((uint64_t)max64(length, 1) - 1));
}

/* The calls that an entry is for. It has no padding, and unused bytes are zero, so it compares as
 * memory. */
typedef struct tuning_key {
    uint64_t call_key; /* with the operator's number, and without a split */
    shape_class shape;
    char isa[ISA_NAME_BYTES];
    int64_t threads;
} tuning_key;

typedef struct tuning_entry {
    tuning_key key;
    int split, blocks;
    int64_t tile_bytes;
} tuning_entry;

typedef struct tuning {
    const struct tuning *replaced;
    bool calibrated; /* it has costs; any that its file lacks are the defaults */
    costs costs;
    int count;
    tuning_entry entries[];
} tuning;

/* A table that entries are added to has room for them all. */
enum { FULL_TUNING_BYTES = sizeof(tuning) + MAX_TUNING_ENTRIES * sizeof(tuning_entry) };

static inline tuning_key tuning_key_of(const plan *p, const char *isa)
{
    tuning_key s = {
        p->key & ~KEY_FIELD(TK_KEY_SPLIT_SHIFT, 15), {{1}}, .threads = p->budget.threads};
    for (int d = 0; d < p->rank; d++)
        s.shape.bits[d] = class_of_length(p->shape[d]);
    strncpy(s.isa, isa, sizeof s.isa - 1);
    return s;
}

static inline tuning_entry entry_of(const plan *p)
{
    return (tuning_entry){tuning_key_of(p, p->budget.isa), p->split, p->workers,
                          p->budget.tile_bytes};
}

/* The entry's index, or the count if there is none. */
static inline int find_entry(const tuning *t, tuning_key s)
{
    int i = 0;
    while (i < t->count && (t->entries[i].key.call_key != s.call_key ||
                            memcmp(&t->entries[i].key, &s, sizeof s) != 0))
        i++;
    return i;
}

#endif
