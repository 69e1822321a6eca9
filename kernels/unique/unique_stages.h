/* What unique's driver asks of its stages.
 *
 * Everything after the first phase works on keys: unsigned integers that are equal, and ordered,
 * as the values are to be. Those of 64-bit dtypes have 64 bits, and the others 32. */
#ifndef KERNELS_UNIQUE_UNIQUE_STAGES_H
#define KERNELS_UNIQUE_UNIQUE_STAGES_H

#include "kernels/kernel.h"
#include "tiling/ops/unique.h"

typedef struct key_range {
    uint64_t least, most;
} key_range;

/* How a dtype's bits become keys. An integer's sign bit is flipped. A float's is too, and all of
 * its bits if it is negative; -0 is taken as +0. Descending order flips all again. NaN is all ones.
 */
typedef struct key_code {
    uint64_t ones;
    uint64_t sign;          /* 0 if there is none */
    uint64_t infinity, nan; /* the bits of these values; 0 for an integer */
} key_code;

static inline key_code key_code_of(tk_dtype dtype)
{
    const uint64_t ones = UINT64_MAX >> (64 - 8 * dtype_bytes(dtype));
    const int fraction_bits = dtype == TK_F64    ? 52
                              : dtype == TK_F32  ? 23
                              : dtype == TK_F16  ? 10
                              : dtype == TK_BF16 ? 7
                                                 : 0;
    const uint64_t infinity = fraction_bits ? ones >> 1 >> fraction_bits << fraction_bits : 0;
    const bool has_sign = !(
        (DTYPE(BOOL) | DTYPE(UINT8) | DTYPE(UINT16) | DTYPE(UINT32) | DTYPE(UINT64)) >> dtype & 1);
    return (key_code){ones, !has_sign ? 0 : ones ^ ones >> 1, infinity,
                      (infinity | infinity >> 1) & ~(ones ^ ones >> 1)};
}

/* A sortable word is the top of (key - least), above the element's index. */
typedef struct packing {
    uint64_t least;
    int dropped_bits; /* of the key, which did not fit */
    int index_bits;   /* 0 if no output needs the index */
} packing;

/* How many keys are more than the one before them, and how many less. */
typedef struct trend {
    int64_t rises, falls;
} trend;

typedef struct written_groups {
    int64_t groups, keys;
} written_groups;

typedef struct unique_stages {
    /* Also widens *seen to include them. With `keys` NULL it does only that. */
    void (*make_keys)(void *keys, const void *values, int64_t count, bool descending,
                      key_range *seen);

    /* It stops soon after it has met both. */
    trend (*find_trend)(const void *keys, int64_t count);

    void (*pack)(uint64_t *words, const void *keys, int64_t count, int64_t first_index,
                 packing how);

    /* Lists the places at which a word differs from the one before it, above its index; the first
     * place is one. Returns how many there are. It may write up to `count` entries. */
    int64_t (*find_heads)(int64_t *heads, const uint64_t *words, int64_t count, int index_bits);

    /* Makes words of 32 bits for a bucket: the top `digit_bits` of (key - least), above the index.
     * Returns the least key. */
    uint64_t (*abridge)(uint32_t *words, const void *keys, int64_t count, int index_bits,
                        int digit_bits);

    /* For dtypes as wide as their keys. Writes the value of each group of equal keys, and unless
     * `counts` is NULL its length as an int64. It stops short of the last group, or the last few.
     */
    written_groups (*write_groups)(void *output, int64_t *counts, const void *keys, int64_t count,
                                   bool descending);
} unique_stages;

extern const driver tk_unique_driver;

#endif
