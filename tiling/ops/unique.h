/* unique's key and tiling struct. */
#ifndef TILING_OPS_UNIQUE_H
#define TILING_OPS_UNIQUE_H

#include "tiling/base/loops.h"
#include "tiling/planner/operator.h"

enum { UNIQUE_INPUT, UNIQUE_OUTPUT, UNIQUE_COUNT, UNIQUE_INVERSE, UNIQUE_COUNTS, UNIQUE_FIRSTS };
enum { UNIQUE_AUTO, UNIQUE_SORT, UNIQUE_TABLE, UNIQUE_HASH };

/* The dtypes, with their base keys. */
// clang-format off
#define UNIQUE_DTYPES(X) \
    X(F32, "f32", 0) X(INT32, "int32", 1) X(F16, "f16", 2) X(BF16, "bf16", 3) X(INT16, "int16", 4) \
    X(INT64, "int64", 5) X(F64, "f64", 6) X(INT8, "int8", 7) X(UINT8, "uint8", 8) X(BOOL, "bool", 9) \
    X(UINT16, "uint16", 10) X(UINT32, "uint32", 11) X(UINT64, "uint64", 12)
// clang-format on

/* Every split has the same phases, since `auto` may become any of them. See
 * kernels/unique/driver.c. first_seen takes one more, and so do first_indices. */
enum { UNIQUE_PHASES = 7 };

/* What a block tells the others, and how many keys lie unused after its slice of a buffer. */
enum { UNIQUE_SUMMARY_BYTES = 2 * CACHE_LINE, UNIQUE_PADDING = 32 };

/* In a block's dictionary, for each value that it can hold: a key, a count and up to eight slots.
 */
enum { UNIQUE_ENTRY_BYTES = 48 };

/* A page of a dictionary has a counter for each of 2^PAGE_BITS keys. */
enum { PAGE_BITS = 10, MOST_PAGES = 1024 };

/* Sorting by buckets: the most keys in one, the keys that are sampled for each, and a block's
 * scratch memory for each key of the largest. */
enum { BUCKET_CAPACITY = 32768, SAMPLES_PER_BUCKET = 32, BUCKET_SCRATCH_BYTES = 20 };

typedef struct unique_tiling {
    int64_t total_length, tile_length, tail_length;
    int64_t block_count, short_blocks, short_block_tiles; /* a long block has one tile more */
    int64_t sorted, with_inverse, with_counts;

    tk_dtype dtype, inverse_dtype, counts_dtype, firsts_dtype;
    bool descending, distinct_nans;
    bool counts_in_place; /* the input is its own keys but for a constant, so a table needs no copy
                           */
    int64_t key_bytes;
    loops input, inverse; /* of single elements */
    int64_t output_stride, counts_stride, firsts_stride;

    int64_t table_slots;  /* the widest range of keys that is counted directly */
    int64_t hash_entries; /* the most distinct values that a block's dictionary takes */
    int64_t hash_pages;   /* the most pages of neighbouring values that it takes */
    int64_t buckets;      /* that a sort tries to distribute the keys into; or 0 */
    int64_t bin_bits;     /* the top bits of a key that choose its bucket */
    int64_t bucket_capacity;

    /* The workspace, after the blocks' summaries. */
    int64_t keys_offset;    /* a key for each element */
    int64_t inverse_offset; /* if only first_indices need an inverse; or 0 */
    int64_t
        buffer_offsets[2]; /* eight bytes for each element; the tables span both, and the areas */
    int64_t areas_offset, area_bytes; /* each block's own */
    int64_t marks_offset,
        cells_offset; /* for first_seen: a byte for each element; 16 for every 64 */
} unique_tiling;

_Static_assert(sizeof(unique_tiling) <= MAX_TILING_BYTES, "a tiling struct must fit in a plan");

#endif
