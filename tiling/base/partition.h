/* How work is cut: the one partition function, and the integer arithmetic around it. */
#ifndef TILING_BASE_PARTITION_H
#define TILING_BASE_PARTITION_H

#include <stdint.h>

enum { CACHE_LINE = 64 };

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t multiple)
{
    return ceil_div(a, multiple) * multiple;
}

/* The bits that it takes to write a value. */
static inline int bits_in(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* From `first` up to, but without, `end`. */
typedef struct range {
    int64_t first, end;
} range;

static inline int64_t range_length(range r)
{
    return r.end - r.first;
}

/* Assigns units to blocks in consecutive runs that differ by one at most, the long ones first.
 *
 *     units  blocks   shares
 *        12       4   3 3 3 3
 *        10       4   3 3 2 2
 *         2       4   1 1 0 0
 */
static inline range partition(int64_t units, int64_t blocks, int64_t block)
{
    if (blocks == 1)
        return (range){0, units};
    const int64_t share = units / blocks, long_blocks = units % blocks;
    const int64_t first = block * share + min64(block, long_blocks);
    return (range){first, first + share + (block < long_blocks)};
}

enum { MAX_PIECES = 8 };

/* Cuts a block's share into pieces that get shorter, so that threads can end together.
 *
 *     units  pieces   lengths
 *        16       2   12 4
 *        16       4    7 5 3 1
 */
static inline range piece_of(range share, int pieces, int piece)
{
    if (pieces == 1)
        return share;
    const int64_t left = pieces - piece, length = range_length(share),
                  whole = (int64_t)pieces * pieces;
    return (range){share.end - length * left * left / whole,
                   share.end - length * (left - 1) * (left - 1) / whole};
}

/* The same part of `to` units as this is of `from`. */
static inline range rescaled(range r, int64_t from, int64_t to)
{
    return (range){(int64_t)((__int128)r.first * to / from),
                   (int64_t)((__int128)r.end * to / from)};
}

/* The items in a range of units, when a unit is `grain` of them and there are `items` in all. */
static inline range items_of(range units, int64_t grain, int64_t items)
{
    return (range){min64(units.first * grain, items), min64(units.end * grain, items)};
}

#endif
