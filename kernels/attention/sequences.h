/* The sequences of a call: their lengths, their pages, and what each query sees. */
#ifndef KERNELS_ATTENTION_SEQUENCES_H
#define KERNELS_ATTENTION_SEQUENCES_H

#include "kernels/kernel.h"
#include "kernels/shared/index.h"
#include "tiling/ops/attention.h"

typedef struct sequence {
    int64_t number, length;
    range tokens; /* its queries, among all of q's */
} sequence;

#define BEFORE_THE_FIRST_SEQUENCE ((sequence){.number = -1})

static inline int64_t index_in(const call *c, int tensor, int64_t i, int64_t j)
{
    return index_at(c->buffers[tensor], &((const attention_tiling *)tiling_of(c))->tensors[tensor],
                    i, j);
}

static inline int64_t queries_of(const call *c, int64_t number)
{
    const attention_tiling *t = tiling_of(c);
    return t->tensors[TK_ATTENTION_QUERY_LENGTHS].dtype
               ? index_in(c, TK_ATTENTION_QUERY_LENGTHS, number, 0)
               : 1;
}

static inline bool next_sequence(const call *c, sequence *s)
{
    if (++s->number == ((const attention_tiling *)tiling_of(c))->sequences)
        return false;
    s->length = index_in(c, TK_ATTENTION_LENGTHS, s->number, 0);
    s->tokens = (range){s->tokens.end, s->tokens.end + queries_of(c, s->number)};
    return true;
}

/* Where the sequence has its page number `i`. */
static inline int64_t page_of(const call *c, const sequence *s, int64_t i)
{
    const attention_tiling *t = tiling_of(c);
    return t->tensors[TK_ATTENTION_PAGE_TABLE].dtype
               ? index_in(c, TK_ATTENTION_PAGE_TABLE, s->number, i)
               : s->number;
}

/* The positions that any of these queries sees, which count from the sequence's first. */
static inline range seen_by(const attention_tiling *t, const sequence *s, range queries)
{
    const int64_t before = s->length - range_length(s->tokens);
    return (range){max64(0, before + queries.first + 1 - t->window),
                   t->causal ? max64(0, before + queries.end) : s->length};
}

static inline range seen_by_rows(const attention_tiling *t, const sequence *s, range rows)
{
    return seen_by(t, s, (range){rows.first / t->ratio, ceil_div(rows.end, t->ratio)});
}

static inline range chunks_of(range positions)
{
    return (range){positions.first / CHUNK, ceil_div(positions.end, CHUNK)};
}

/* The part of some positions that a chunk has, counted from its start. Its length may be negative.
 */
static inline range within_chunk(range positions, int64_t number)
{
    return (range){max64(0, positions.first - number * CHUNK),
                   min64(CHUNK, positions.end - number * CHUNK)};
}

/* Refuses a length or a page number that is out of range. */
tk_status tk_check_sequences(call *c, tk_error *error);

#endif
