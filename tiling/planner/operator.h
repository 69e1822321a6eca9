/* What an operator gives the tiling pass: its descriptor and its splits. */
#ifndef TILING_PLANNER_OPERATOR_H
#define TILING_PLANNER_OPERATOR_H

#include "tilekey/descriptor.h"
#include "tiling/planner/plan.h"

/* A split's own account of a call. */
typedef struct estimate {
    const char *reason; /* ends "... because": what suits it, counts against it or rules it out */
    bool refused;
    int phases;
    int64_t units;             /* that it can assign to blocks */
    double nanoseconds;        /* for all of them on one core, with the data in its cache */
    double shared_nanoseconds; /* what each thread after the first adds to that */
    double piece_nanoseconds;  /* what a block does again for each of its pieces */
    double extra_bytes;        /* that it moves beyond the call's own */
} estimate;

/* One strategy for cutting a call into blocks and tiles. */
typedef struct split {
    tk_split_info info;
    const char *units; /* what it assigns to blocks */
    estimate (*estimate)(const plan *p);
    void (*fill)(plan *p); /* optional: completes the tiling struct, given blocks and workers */
    enum {
        WHOLE_BLOCKS, /* a block keeps results of its own, or is too narrow to cut */
        PIECES,       /* any range of units can be run alone */
        EQUAL_BLOCKS, /* the driver needs the planner's own shares */
    } runs_in;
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

    const tk_tensor_info *tensors;
    const tk_attribute_info *attributes;
    const split *splits;
    const tk_key_field *key_fields;
    const tiling_field *tiling_fields;
    int tensor_count, attribute_count, split_count, key_field_count, tiling_field_count;

    /* Checks the inputs against each other, and says what the outputs must be. Of those it
     * knows only the dtypes, which may be missing or wrong. */
    tk_status (*infer)(const view *tensors, const void *args, demand *outputs, tk_error *error);

    /* Sets the key, the tuning shape, and as much of the tiling struct as is the same for every
     * split. */
    tk_status (*describe)(plan *p, const view *tensors, const void *args, tk_error *error);
} operator_def;

/* Shorthand for descriptors. */
// clang-format off
#define NAMED(type, member, summary) #member, summary, offsetof(type, member)
#define TILING_FIELD(type, member) {#member, offsetof(type, member)}
#define LIST(name) .name##s = name##s, .name##_count = COUNT_OF(name##s)
// clang-format on

#define ASSERT_TENSORS_FIT(tensors) \
    _Static_assert(COUNT_OF(tensors) <= TK_MAX_TENSORS, "TK_MAX_TENSORS is part of the ABI")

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

/* The rest of a definition whose file has every list and both functions, under the usual names. */
#define OWN_PARTS                                                                    \
    LIST(tensor), LIST(attribute), LIST(split), LIST(key_field), LIST(tiling_field), \
        .infer = infer, .describe = describe

#endif
