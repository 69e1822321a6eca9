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

/* Whether these entries of a sequence's page table are all pages. A table of cells is long, and
 * this form of the loop is one that compilers vectorise. */
static bool are_pages(const call *c, const sequence *s, range entries)
{
    enum { TOGETHER = 32 };
    const attention_tiling *t = tiling_of(c);
    const operand *table = &t->tensors[TK_ATTENTION_PAGE_TABLE];
    if (table->dtype == TK_INT32 && table->stride[1] == 4 && t->pages > 0) {
        const uint32_t *pages = (const uint32_t *)(c->buffers[TK_ATTENTION_PAGE_TABLE] +
                                                   offset_at(table, s->number, 0));
        const uint32_t last = (uint32_t)min64(t->pages - 1, INT32_MAX);
        uint32_t signs = 0;
        for (; range_length(entries) >= TOGETHER; entries.first += TOGETHER)
            for (int i = 0; i < TOGETHER; i++)
                signs |= pages[entries.first + i] | (last - pages[entries.first + i]);
        if (signs >> 31)
            return false;
    }
    for (int64_t i = entries.first; i < entries.end; i++)
        if ((uint64_t)page_of(c, s, i) >= (uint64_t)t->pages)
            return false;
    return true;
}

tk_status tk_check_sequences(call *c, tk_error *error)
{
    const attention_tiling *t = tiling_of(c);
    TRY(check_lengths(c, error));
    for (sequence s = BEFORE_THE_FIRST_SEQUENCE; next_sequence(c, &s);) {
        const range seen = seen_by(t, &s, (range){0, range_length(s.tokens)});
        if (range_length(s.tokens) == 0 || range_length(seen) == 0)
            continue;
        int64_t i = seen.first / t->page_length;
        if (are_pages(c, &s, (range){i, ceil_div(seen.end, t->page_length)}))
            continue;
        while (are_pages(c, &s, (range){i, i + 1}))
            i++;
        return FAIL(error, TK_ERROR_INDEX,
                    "page_table[%" PRId64 ", %" PRId64 "] is %" PRId64 ", but keys has %" PRId64
                    " pages",
                    s.number, i, page_of(c, &s, i), t->pages);
    }
    return TK_OK;
}
