#include "kernels/shared/recurrence.h"

#include "kernels/shared/index.h"

static int64_t entry(const call *c, const recurrence *r, int tensor, int64_t i, int64_t otherwise)
{
    const operand *o = &r->tensors[tensor];
    return o->dtype ? index_at(c->buffers[r->first + tensor], o, i, 0) : otherwise;
}

static int64_t length_of(const call *c, const recurrence *r, int64_t i)
{
    return entry(c, r, RECURRENT_LENGTHS, i, r->tokens / r->sequences);
}

bool tk_next_slot_run(const call *c, const recurrence *r, slot_run *s)
{
    if (s->tokens.end == r->tokens)
        return false;
    int64_t i = s->next;
    while (length_of(c, r, i) == 0)
        i++;
    *s = (slot_run){
        .next = i + 1,
        .tokens = {s->tokens.end, s->tokens.end + length_of(c, r, i)},
        .state = c->buffers[r->first] +
                 offset_at(&r->tensors[RECURRENT_STATE], entry(c, r, RECURRENT_SLOTS, i, i), 0),
        .fresh = entry(c, r, RECURRENT_PAST, i, 1) == 0,
    };
    return true;
}

tk_status tk_check_recurrence(const call *c, const recurrence *r, tk_error *error)
{
    int64_t left = r->tokens;
    for (int64_t i = 0; i < r->sequences; i++) {
        const int64_t length = length_of(c, r, i), slot = entry(c, r, RECURRENT_SLOTS, i, i),
                      past = entry(c, r, RECURRENT_PAST, i, 0);
        if (length < 0 || length > left)
            return FAIL(error, TK_ERROR_INDEX,
                        "lengths[%" PRId64 "] is %" PRId64 ", but it must be from 0 to %" PRId64
                        ", the tokens that are left",
                        i, length, left);
        if (slot < 0 || slot >= r->slots)
            return FAIL(error, TK_ERROR_INDEX,
                        "slots[%" PRId64 "] is %" PRId64 ", but state has %" PRId64
                        " slots, counted from 0",
                        i, slot, r->slots);
        if (past < 0)
            return FAIL(error, TK_ERROR_INDEX,
                        "past_lengths[%" PRId64 "] is %" PRId64 ", but it must not be negative", i,
                        past);
        left -= length;
    }
    if (left > 0)
        return FAIL(error, TK_ERROR_INDEX,
                    "lengths add up to %" PRId64 ", but there are %" PRId64 " tokens",
                    r->tokens - left, r->tokens);
    return TK_OK;
}
