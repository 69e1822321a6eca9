/* Chooses the keys to test: every combination of the fields that select a kernel, and every pair
 * of values of any two fields. */
#ifndef TESTS_HARNESS_KEY_COVER_H
#define TESTS_HARNESS_KEY_COVER_H

#include <stdbool.h>

#include "tilekey/descriptor.h"

enum { MAX_KEY_FIELDS = 12, MAX_FIELD_VALUES = 32, MAX_KERNEL_KEYS = 1024 };

typedef struct key_cover {
    const tk_operator *op;
    uint64_t kernel_mask;
    int fields, counts[MAX_KEY_FIELDS];
    int64_t combinations, tried;

    uint64_t key; /* the last one offered */
    int choices[MAX_KEY_FIELDS];

    int kernel_count;
    uint64_t kernels[MAX_KERNEL_KEYS];
    uint32_t pairs[MAX_KEY_FIELDS][MAX_FIELD_VALUES][MAX_KEY_FIELDS]; /* a bit for each value */
} key_cover;

void key_cover_start(key_cover *c, const tk_operator *op, uint64_t kernel_mask);

/* Offers a key that would add to the cover. False if there is none. */
bool key_cover_next(key_cover *c, uint64_t *key);

/* Adds the last key to the cover. One that no call can have is never added, so that its pairs are
 * offered again in other keys. */
void key_cover_mark(key_cover *c);

#endif
