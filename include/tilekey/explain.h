/* What a plan decided, and why. Strings that are returned live as long as the library. */
#ifndef TILEKEY_EXPLAIN_H
#define TILEKEY_EXPLAIN_H

#include "plan.h"

/* The key. Its low 16 bits are the base key; descriptor.h names all of its fields. */
TK_API uint64_t tk_plan_key(const tk_plan *plan);

/* The name of the value that the key has in its operator's field number `index`; NULL past the
 * last.
 */
TK_API const char *tk_plan_key_field(const tk_plan *plan, int32_t index);

TK_API const char *tk_plan_isa(const tk_plan *plan);
TK_API const char *tk_plan_split(const tk_plan *plan);

/* The bytes of tensors that a call has to read and to write. */
TK_API int64_t tk_plan_bytes_read(const tk_plan *plan);
TK_API int64_t tk_plan_bytes_written(const tk_plan *plan);

/* The multiply-adds of a call that arithmetic can bound, as it can a matrix product; or else 0. */
TK_API double tk_plan_multiply_adds(const tk_plan *plan);

/* The name of the tiling struct's field number `index`, with its value in *value; NULL past the
 * last. These fields describe the insides, and may differ between releases. */
TK_API const char *tk_plan_tiling(const tk_plan *plan, int32_t index, int64_t *value);

/* A block's share of the work: the units from *first up to *end. Returns what a unit is, in the
 * plural, or NULL if the plan has no such block. */
TK_API const char *tk_plan_share(const tk_plan *plan, int32_t block, int64_t *first, int64_t *end);

/* The time that a call is modelled to take: with its data in whatever caches can hold it, or `cold`
 * with none there. */
TK_API double tk_plan_nanoseconds(const tk_plan *plan, int cold);

/* One split as the planner weighed it. It takes weights and KV caches to be cold. */
typedef struct tk_candidate {
    const char *split;
    const char *reason; /* what suits it to this call or counts against it, or what rules it out */
    int32_t applies;
    int32_t blocks;
    double nanoseconds; /* modelled, not measured */
} tk_candidate;

/* Describes the operator's split number `index`. Returns 0 past the last. */
TK_API int tk_plan_candidate(const tk_plan *plan, int32_t index, tk_candidate *candidate);

/* Writes why this split and this many blocks were chosen, as snprintf does. */
TK_API int tk_plan_why(const tk_plan *plan, char *text, size_t size);

#endif
