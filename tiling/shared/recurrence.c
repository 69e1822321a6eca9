#include "tiling/shared/recurrence.h"

static int64_t count_sequences(const view *tensors)
{
    for (int i = RECURRENT_LENGTHS; i < RECURRENT_TENSORS; i++)
        if (present(&tensors[i]) && tensors[i].rank == 1)
            return tensors[i].shape[0];
    return tensors[RECURRENT_STATE].shape[0];
}

tk_status tk_infer_recurrence(const view *tensors, int64_t tokens, tk_error *error)
{
    static const char *const names[] = {"state", "lengths", "slots", "past_lengths"};
    const int64_t sequences = count_sequences(tensors), slots = tensors[RECURRENT_STATE].shape[0];
    for (int i = RECURRENT_LENGTHS; i < RECURRENT_TENSORS; i++)
        if (present(&tensors[i]) && !has_shape(&tensors[i], 1, &sequences))
            return FAIL(error, TK_ERROR_SHAPE,
                        "%s has shape %s, but it must be [%" PRId64 "], one for each sequence",
                        names[i], SHAPE_OF(&tensors[i]), sequences);
    if (!present(&tensors[RECURRENT_SLOTS]) && sequences > slots)
        return FAIL(error, TK_ERROR_SHAPE,
                    "there are %" PRId64 " sequences, but state has %" PRId64 " slots", sequences,
                    slots);
    if (sequences ? !present(&tensors[RECURRENT_LENGTHS]) && tokens % sequences : tokens)
        return FAIL(error, TK_ERROR_SHAPE,
                    "%" PRId64 " sequences cannot have equal shares of %" PRId64
                    " tokens; give their lengths",
                    sequences, tokens);
    return TK_OK;
}

recurrence tk_describe_recurrence(plan *p, const view *tensors, int first, int64_t tokens)
{
    const view *state = &tensors[first];
    recurrence r = {tokens, count_sequences(state), state->shape[0], first};
    for (int i = 0; i < RECURRENT_TENSORS; i++)
        r.tensors[i] = operand_of(&state[i]);
    const int64_t idle =
        r.sequences < r.slots ? state->bytes / r.slots * (r.slots - r.sequences) : 0;
    p->footprint.bytes_written -= idle;
    p->footprint.bytes_read += state->bytes - idle;
    return r;
}
