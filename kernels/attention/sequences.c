#include "kernels/attention/sequences.h"

static tk_status check_lengths(const call *c, tk_error *error)
{
    const attention_tiling *t = tiling_of(c);
    int64_t left = t->tokens;
    for (int64_t i = 0; i < t->sequences; i++) {
        const int64_t length = index_in(c, TK_ATTENTION_LENGTHS, i, 0), queries = queries_of(c, i);
        if (length < 0 || length > t->max_length)
            return FAIL(error, TK_ERROR_INDEX,
                        "lengths[%" PRId64 "] is %" PRId64 ", but it must be from 0 to %" PRId64
                        ", which max_length and the sequence's pages allow",
                        i, length, t->max_length);
        if (queries < 0 || queries > left)
            return FAIL(error, TK_ERROR_INDEX,
                        "query_lengths[%" PRId64 "] is %" PRId64
                        ", but it must be from 0 to the %" PRId64 " tokens that are left of q",
                        i, queries, left);
        left -= queries;
    }
    if (left > 0)
        return FAIL(error, TK_ERROR_INDEX,
                    "query_lengths add up to %" PRId64 ", but q has %" PRId64 " tokens",
                    t->tokens - left, t->tokens);
    return TK_OK;
}

tk_status tk_check_sequences(call *c, tk_error *error)
{
    const attention_tiling *t = tiling_of(c);
    TRY(check_lengths(c, error));
    for (sequence s = BEFORE_THE_FIRST_SEQUENCE; next_sequence(c, &s);) {
        const range seen = seen_by(t, &s, (range){0, range_length(s.tokens)});
        if (range_length(s.tokens) == 0 || range_length(seen) == 0)
            continue;
        for (int64_t i = seen.first / t->page_length, end = ceil_div(seen.end, t->page_length);
             i < end; i++)
            if ((uint64_t)page_of(c, &s, i) >= (uint64_t)t->pages)
                return FAIL(error, TK_ERROR_INDEX,
                            "page_table[%" PRId64 ", %" PRId64 "] is %" PRId64
                            ", but keys has %" PRId64 " pages",
                            s.number, i, page_of(c, &s, i), t->pages);
    }
    return TK_OK;
}
