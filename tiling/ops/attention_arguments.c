/* Whether attention's arguments fit each other. */
#include "tiling/ops/attention.h"

extern const operator_def tk_attention_def;

static const char *name_of(int tensor)
{
    return tk_attention_def.tensors[tensor].name;
}

static tk_status refuse_shape(const view *tensors, int which, const char *wanted, tk_error *error)
{
    return FAIL(error, TK_ERROR_SHAPE, "%s has shape %s, but it must be %s", name_of(which),
                SHAPE_OF(&tensors[which]), wanted);
}

static tk_status check_caches(const view *tensors, tk_error *error)
{
    const view *q = &tensors[TK_ATTENTION_Q], *keys = &tensors[TK_ATTENTION_KEYS],
               *values = &tensors[TK_ATTENTION_VALUES];
    for (int i = TK_ATTENTION_KEYS; i <= TK_ATTENTION_VALUES; i++)
        if (tensors[i].rank != 4 || tensors[i].shape[ALONG_HEADS] == 0 ||
            last_length(&tensors[i]) == 0 || last_length(&tensors[i]) > MAX_HEAD_CHANNELS)
            return refuse_shape(tensors, i,
                                "[pages, kv heads, page length, channels], with some heads and "
                                "from 1 to 512 channels",
                                error);
    for (int d = 0; d < ALONG_CHANNELS; d++)
        if (values->shape[d] != keys->shape[d])
            return refuse_shape(tensors, TK_ATTENTION_VALUES, "as keys in all but the channels",
                                error);
    if (q->rank != 3 || last_length(q) != last_length(keys))
        return refuse_shape(tensors, TK_ATTENTION_Q,
                            "[tokens, heads, channels], with the channels of keys", error);
    if (q->shape[1] % keys->shape[ALONG_HEADS] != 0)
        return FAIL(error, TK_ERROR_SHAPE,
                    "q has %" PRId64 " heads, but they must be a multiple of the %" PRId64
                    " kv heads",
                    q->shape[1], keys->shape[ALONG_HEADS]);
    if (present(&tensors[TK_ATTENTION_SINKS]) &&
        !has_shape(&tensors[TK_ATTENTION_SINKS], 1, q->shape + 1))
        return refuse_shape(tensors, TK_ATTENTION_SINKS, "[heads]", error);
    return TK_OK;
}

static tk_status check_sequences(const view *tensors, tk_error *error)
{
    const view *lengths = &tensors[TK_ATTENTION_LENGTHS],
               *table = &tensors[TK_ATTENTION_PAGE_TABLE],
               *queries = &tensors[TK_ATTENTION_QUERY_LENGTHS];
    if (lengths->rank != 1)
        return refuse_shape(tensors, TK_ATTENTION_LENGTHS, "[sequences]", error);
    const int64_t sequences = lengths->shape[0];
    if (present(table) && (table->rank != 2 || table->shape[0] != sequences))
        return refuse_shape(tensors, TK_ATTENTION_PAGE_TABLE, "[sequences, pages]", error);
    if (!present(table) && sequences > tensors[TK_ATTENTION_KEYS].shape[ALONG_PAGES])
        return refuse_shape(tensors, TK_ATTENTION_LENGTHS,
                            "no longer than keys has pages, unless there is a page_table", error);
    if (present(queries) && !has_shape(queries, 1, &sequences))
        return refuse_shape(tensors, TK_ATTENTION_QUERY_LENGTHS, "that of lengths", error);
    if (!present(queries) && tensors[TK_ATTENTION_Q].shape[0] != sequences)
        return refuse_shape(tensors, TK_ATTENTION_Q,
                            "one token for each sequence, unless there are query_lengths", error);
    return TK_OK;
}

static bool is_for_channels(const view *v, const view *cache)
{
    const int64_t shape[] = {1, cache->shape[ALONG_HEADS], 1, last_length(cache)};
    return !present(v) || v->elements == 1 ||
           (v->rank == 4 && tk_check_row_values(v, "", 4, shape, "", NULL) == TK_OK);
}

static tk_status check_factors(const view *tensors, int of, tk_error *error)
{
    const int scales = TK_ATTENTION_KEY_SCALES + of,
              zero_points = TK_ATTENTION_KEY_ZERO_POINTS + of;
    const view *cache = &tensors[TK_ATTENTION_KEYS + of];
    if (scaling_of_cache(&tensors[scales], cache) == SCALED_BY_TOKEN) {
        if (tensors[scales].dtype != TK_F32)
            return FAIL(error, TK_ERROR_DTYPE, "%s is %s, but a scale cache is f32",
                        name_of(scales), dtype_name(tensors[scales].dtype));
        if (present(&tensors[zero_points]))
            return FAIL(error, TK_ERROR_ARGUMENT,
                        "%s is given, but the scales of a scale cache are symmetric",
                        name_of(zero_points));
        return TK_OK;
    }
#define FOR_CHANNELS "one element, or of rank 4 and broadcast to [1, kv heads, 1, channels]"
    if (!is_for_channels(&tensors[scales], cache))
        return refuse_shape(tensors, scales, "[pages, kv heads, page length], or " FOR_CHANNELS,
                            error);
    if (!is_for_channels(&tensors[zero_points], cache))
        return refuse_shape(tensors, zero_points, FOR_CHANNELS, error);
    return TK_OK;
}

static tk_status check_count(tk_scalar number, const char *name, int64_t least, tk_error *error)
{
    if (number.kind == TK_REAL || (number.kind == TK_INTEGER && number.as.integer < least))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s is %g, but it must be an integer from %" PRId64 " up", name,
                    real_or(number, 0), least);
    return TK_OK;
}

tk_status tk_check_attention(const view *tensors, const void *raw, demand *outputs, tk_error *error)
{
    const tk_attention_args *args = raw;
    TRY(check_caches(tensors, error));
    TRY(check_sequences(tensors, error));
    TRY(check_factors(tensors, OF_KEYS, error));
    TRY(check_factors(tensors, OF_VALUES, error));
    TRY(tk_check_number(args->scale, "scale", -1e15, 1e15, error));
    TRY(tk_check_number(args->softcap, "softcap", 1e-15, 1e15, error));
    TRY(check_count(args->window, "window", 1, error));
    TRY(check_count(args->max_length, "max_length", 0, error));

    const view *q = &tensors[TK_ATTENTION_Q];
    require(&outputs[TK_ATTENTION_OUT], q->dtype, 3, q->shape);
    outputs[TK_ATTENTION_OUT].shape[2] = last_length(&tensors[TK_ATTENTION_VALUES]);
    return TK_OK;
}
