/* What an operator gives the tiling pass, and the plan that the pass fills in. */
#ifndef TILING_PLANNER_OPERATOR_H
#define TILING_PLANNER_OPERATOR_H

#include "tilekey/descriptor.h"
#include "tiling/base/partition.h"
#include "tiling/base/view.h"

enum { MAX_TILING_BYTES = 1792 };

/* A strided run reaches a stage through a contiguous tile of this size, on the stack. */
enum { COPY_TILE_BYTES = 2048 };

/* The machine that a plan is made for, and the caller's wishes, with all defaults filled in. */
typedef struct budget {
    int threads;
    int blocks; /* 0 leaves it to the planner */
    const char *isa;
    const struct tuning *tuning; /* or NULL; read only while planning */
    int vector_bytes;
    tk_streaming streaming;
    int64_t tile_bytes, l1_bytes, l2_bytes, l3_bytes;
} budget;

enum { MAX_BLOCKS = 1 << 16 };
#define MAX_CACHE_BYTES (INT64_C(1) << 40)

/* A shape with each length rounded up to a power of two: 1 + its logarithm, and then zeros. */
typedef struct shape_class {
    uint8_t bits[TK_MAX_RANK];
} shape_class;

static inline uint8_t class_of_length(int64_t length)
{
    return (uint8_t)(length > 1 ? 65 - __builtin_clzll((uint64_t)length - 1) : 1);
}

/* A split's own account of a call. */
typedef struct estimate {
    const char *reason; /* ends "... because": what suits it, counts against it or rules it out */
    bool refused;
    int phases;
    int64_t units;      /* that it can assign to blocks */
    double nanoseconds; /* for all of them on one core */
} estimate;

/* The memory that a call touches. At first every tensor is taken to be touched once, whole, and an
 * operator corrects that where it is wrong. */
typedef struct footprint {
    int64_t bytes_read, bytes_written;

    /* Sets of tensors, a bit for each. */
    uint32_t used;                  /* have bytes that the kernel touches */
    uint32_t written;               /* outputs */
    uint32_t in_place;              /* inputs that may be the output itself, being laid out alike */
    extent extents[TK_MAX_TENSORS]; /* of those that are used */
} footprint;

#define EACH_TENSOR(i, set)                                                             \
    for (int i##_left = (int)(set), i; i##_left && (i = __builtin_ctz(i##_left), true); \
         i##_left &= i##_left - 1)

typedef struct plan {
    const struct operator_def *op;
    const struct kernel *kernel;
    uint64_t key;
    int rank; /* with `shape`, of the tensor that a tuning entry is for */
    int64_t shape[TK_MAX_RANK];
    budget budget;

    int split;
    bool forced, tuned;
    int phases, blocks, workers;
    int64_t units;
    int64_t rows; /* set only where the driver has run_rows */
    int64_t workspace_bytes;
    footprint footprint;

    _Alignas(8) unsigned char tiling[MAX_TILING_BYTES]; /* the operator's tiling struct */
} plan;

_Static_assert(sizeof(plan) <= sizeof(tk_plan), "a plan must fit in its public shell");

/* One strategy for cutting a call into blocks and tiles. */
typedef struct split {
    tk_split_info info;
    const char *units; /* what it assigns to blocks */
    estimate (*estimate)(const plan *p);
    void (*fill)(plan *p); /* optional: completes the tiling struct, given blocks and workers */
} split;

/* What an output has to be. */
typedef struct demand {
    enum { DEMAND_ABSENT, DEMAND_OPTIONAL, DEMAND_REQUIRED } presence;
    tk_dtype dtype;  /* the default */
    bool only_dtype; /* ... and no other will do */
    bool may_be_longer;
    int rank;
    int64_t shape[TK_MAX_RANK];
} demand;

/* An int64_t member of a tiling struct. */
typedef struct tiling_field {
    const char *name;
    size_t offset;
} tiling_field;

typedef struct operator_def {
    tk_operator about; /* first, so that the two pointers convert */
    int number;        /* in keys; never reused */
    int shape_tensor;  /* the one whose shape a tuning entry is for */

    const tk_tensor_info *tensors;
    const tk_attribute_info *attributes;
    const split *splits;
    const tk_key_field *key_fields;
    const tiling_field *tiling_fields;
    int tensor_count, attribute_count, split_count, key_field_count, tiling_field_count;

    /* Checks the inputs against each other, and says what the outputs must be. Of those it
     * knows only the dtypes, which may be missing or wrong. */
    tk_status (*infer)(const view *tensors, const void *args, demand *outputs, tk_error *error);

    /* Sets the key, and as much of the tiling struct as is the same for every split. */
    tk_status (*describe)(plan *p, const view *tensors, const void *args, tk_error *error);
} operator_def;

/* Shorthand for descriptors. */
// clang-format off
#define NAMED(type, member, summary) #member, summary, offsetof(type, member)
#define TILING_FIELD(type, member) {#member, offsetof(type, member)}
#define LIST(name) .name##s = name##s, .name##_count = COUNT_OF(name##s)
// clang-format on

/* Where an operator's own key fields start, after the base key and the split. */
enum { KEY_FIELDS_SHIFT = TK_KEY_SPLIT_SHIFT + 4 };

#define KEY_FIELD(shift, value) ((uint64_t)(value) << (shift))

static inline void require(demand *d, tk_dtype dtype, int rank, const int64_t *shape)
{
    d->presence = DEMAND_REQUIRED;
    d->dtype = dtype;
    d->only_dtype = d->may_be_longer = false;
    d->rank = rank;
    for (int i = 0; i < rank; i++)
        d->shape[i] = shape[i];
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
