/* A plan: what the tiling pass decides, and the drivers follow. */
#ifndef TILING_PLANNER_PLAN_H
#define TILING_PLANNER_PLAN_H

#include "tiling/base/overlap.h"
#include "tiling/base/partition.h"
#include "tiling/planner/costs.h"

enum { MAX_TILING_BYTES = 1792 };

/* The machine that a plan is made for, and the caller's wishes, with all defaults filled in. */
typedef struct budget {
    int threads;
    int blocks; /* 0 leaves it to the planner */
    const char *isa;
    const char *const *lineage; /* it and its bases, up to a NULL: a tuning entry may name any */
    const costs *costs;
    const struct tuning *tuning; /* or NULL; read only while planning */
    int vector_bytes;
    tk_streaming streaming;
    tk_schedule schedule;
    int64_t tile_bytes, l1_bytes, l2_bytes, l3_bytes;
    double bandwidth; /* of memory, for all the cores, in bytes a nanosecond */
} budget;

enum { MAX_BLOCKS = 1 << 16 };
#define MAX_CACHE_BYTES (INT64_C(1) << 40)

/* The memory that a call touches. At first every tensor is taken to be touched once, whole, and an
 * operator corrects that where it is wrong. */
typedef struct footprint {
    int64_t bytes_read, bytes_written;

    /* Sets of tensors, a bit for each. */
    uint32_t used;                  /* have bytes that the kernel touches */
    uint32_t written;               /* outputs */
    uint32_t in_place;              /* inputs that may be the output itself, being laid out alike */
    extent extents[TK_MAX_TENSORS]; /* of those that are used */

    int level_count;
    lattice_level levels[4 * TK_MAX_RANK]; /* of the outputs that have gaps */
} footprint;

#define EACH_TENSOR(i, set)                                                             \
    for (int i##_left = (int)(set), i; i##_left && (i = __builtin_ctz(i##_left), true); \
         i##_left &= i##_left - 1)

/* A kernel's register tile, and what it costs for each block of its depth. */
typedef struct geometry {
    int rows, columns;
    int column_bytes; /* that a column takes in L1 */
    int operations;   /* vector instructions, for one row of the tile */
} geometry;

typedef struct plan {
    const struct operator_def *op;
    const struct kernel *kernel;
    const geometry *geometry; /* the kernel's, or NULL */
    uint64_t key;
    int rank; /* with `shape`, what a tuning entry is for */
    int64_t shape[TK_MAX_RANK];
    budget budget;

    int split;
    bool forced, tuned;
    bool cold; /* its large operand is seldom in a cache, as weights are not */
    int phases, blocks, workers;
    int pieces; /* that tk_run cuts each block into */
    int64_t units;
    double nanoseconds;   /* estimated, for all the work on one core */
    int64_t rows;         /* set only where the driver has run_rows */
    double multiply_adds; /* of a call that arithmetic can bound */
    int64_t workspace_bytes;
    footprint footprint;

    /* If the last phase only folds the others' results, a program can do without it: tasks count
     * what they finish, and whoever completes a count does that part of the fold. */
    int64_t counters;        /* or 0 */
    double fold_nanoseconds; /* of the longest part */

    _Alignas(8) unsigned char tiling[MAX_TILING_BYTES]; /* the operator's tiling struct */
} plan;

_Static_assert(sizeof(plan) <= sizeof(tk_plan), "a plan must fit in its public shell");

static inline void set_tuning_shape(plan *p, int rank, const int64_t shape[TK_MAX_RANK])
{
    p->rank = rank;
    __builtin_memcpy(p->shape, shape, sizeof p->shape);
}

/* Streaming stores save reading the output's lines, but leave it out of the cache for whoever
 * wants it next. That is free only when the call would have pushed it out anyway: when it moves far
 * more than the cache holds, or the output alone fills it. */
static inline bool streaming_pays(const plan *p)
{
    if (p->budget.streaming != TK_STREAM_AUTO)
        return p->budget.streaming == TK_STREAM_ALWAYS;
    const int64_t cache = p->budget.l3_bytes;
    return p->footprint.bytes_read + p->footprint.bytes_written > cache + cache / 2 ||
           p->footprint.bytes_written >= cache;
}

/* Where one core streams slowly, that still saves a read of each line, which counts once many fill
 * the bus. */
static inline bool streams_slowly(const budget *b)
{
    return b->streaming == TK_STREAM_AUTO && b->threads < b->costs->stores.streaming_threads;
}

/* streaming_pays, for a kernel that would do little but wait for its stores. */
static inline bool streaming_keeps_up(const plan *p)
{
    return !streams_slowly(&p->budget) && streaming_pays(p);
}

/* Sets aside `count` pieces of workspace, each starting on a cache line, and returns where the
 * first starts. A total that overflows leaves a size that the planner refuses. */
static inline int64_t reserve(plan *p, int64_t count, int64_t piece_bytes)
{
    const int64_t start = p->workspace_bytes;
    int64_t bytes;
    if (__builtin_mul_overflow(count, round_up(piece_bytes, CACHE_LINE), &bytes) ||
        __builtin_add_overflow(start, bytes, &p->workspace_bytes))
        p->workspace_bytes = INT64_MAX;
    return start;
}

static inline range block_share(const plan *p, int block)
{
    return partition(p->units, p->blocks, block);
}

#endif
