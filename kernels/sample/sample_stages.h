/* sample's stages. They work on lists of keys: integers that are in the order of the logits, or
 * weights. A list is padded with NO_KEY up to a multiple of LIST_PADDING. */
#ifndef KERNELS_SAMPLE_SAMPLE_STAGES_H
#define KERNELS_SAMPLE_SAMPLE_STAGES_H

#include "kernels/kernel.h"
#include "tiling/ops/sample.h"

enum { NO_KEY = INT32_MIN, WHOLE_WEIGHT = 1 << 30 };

/* A row is read in tiles of this many logits. */
enum { SAMPLE_TILE = 1024 };

typedef struct list {
    int32_t *keys;
    int32_t *tokens; /* rising; NULL if the list is the whole row */
    int64_t count;
} list;

typedef struct sample_stages {
    /* Makes the padded keys of one tile, and raises maxima[i] to key i. */
    void (*read)(int32_t *keys, int32_t *maxima, const void *logits, int64_t count);
    int32_t (*largest)(const int32_t *keys, int64_t count);

    /* Of the keys from `least` up: how many there are; and, for weights, their sum. */
    int64_t (*count_from)(const int32_t *keys, int64_t count, int32_t least);
    int64_t (*sum_from)(const int32_t *keys, int64_t count, int32_t least);

    /* Copies those keys and their tokens, with no padding. `to` may be the list's own memory. */
    void (*keep_from)(list *to, list from, int32_t least);

    /* Makes logits' keys into the weights 2^30 * 2^((logit - max) * factor). Padding gives 0. */
    void (*weigh)(int32_t *weights, const int32_t *keys, int64_t count, float max, float factor);

    /* The sum of 2^((logit - max) * factor), as floats. */
    float (*sum_powers)(const int32_t *keys, int64_t count, float max, float factor);
} sample_stages;

extern const driver tk_sample_driver;

#endif
