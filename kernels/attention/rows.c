#include "kernels/attention/rows.h"

#include <string.h>

#include "kernels/vector/prefetch.h"

typedef struct query_head {
    int64_t query, head; /* within the sequence, and among those that share the kv head */
} query_head;

static query_head first_row(const head_rows *h, int64_t ratio)
{
    return (query_head){h->rows.first / ratio, h->rows.first % ratio};
}

static void next_row(query_head *at, int64_t ratio)
{
    if (++at->head == ratio)
        *at = (query_head){at->query + 1, 0};
}

/* The rows of q or of the output. */
typedef struct row_tensor {
    operand about;
    char *start; /* of the sequence's first query, at the first head that has the kv head */
    int64_t bytes, ahead;
} row_tensor;

static row_tensor row_tensor_of(const head_rows *h, int tensor, int64_t channels)
{
    const attention_tiling *t = tiling_of(h->call);
    const operand *o = &t->tensors[tensor];
    return (row_tensor){
        *o, h->call->buffers[tensor] + offset_at(o, h->sequence->tokens.first, h->head * t->ratio),
        channels * dtype_bytes(o->dtype), o->stride[0] * (t->ratio > 2 ? 2 : 6)};
}

/* The heads of a later query are too far on for the hardware to guess, so it asks for those. */
static inline char *row_in(const row_tensor *t, query_head at)
{
    char *row = t->start + offset_at(&t->about, at.query, at.head);
    prefetch_span(TO_L1, row, t->ahead, t->bytes);
    return row;
}

/* One for each channel, and then zeros; or NULL if there are none. */
static const float *read_factors(const head_rows *h, float *to, int tensor, int of)
{
    const attention_tiling *t = tiling_of(h->call);
    const attention_stages *stages = stages_of(h->call);
    const operand *o = &t->tensors[tensor];
    if (!o->dtype || t->scaling[of] == SCALED_BY_TOKEN)
        return NULL;
    const char *from = h->call->buffers[tensor] + h->head * o->stride[ALONG_HEADS];
    memset(to, 0, 4 * (size_t)t->pitch[of]);
    if (o->dtype == TK_INT32)
        for (int64_t i = 0; i < t->channels[of]; i++)
            to[i] = (float)*(const int32_t *)(from + i * o->stride[ALONG_CHANNELS]);
    else
        tk_read_floats(stages->floats, to, from, o->dtype, o->stride[ALONG_CHANNELS],
                       t->channels[of]);
    if (t->reciprocal && tensor == TK_ATTENTION_KEY_SCALES + of) {
        stages->invert(to, t->channels[of]);
        memset(to + t->channels[of], 0, 4 * (size_t)(t->pitch[of] - t->channels[of]));
    }
    return to;
}

/* The scales of the keys' channels go into the query, and their zero points into its offset. */
void tk_read_queries(const head_rows *h, uint32_t *words, float *factors, float *offsets)
{
    const attention_tiling *t = tiling_of(h->call);
    const attention_stages *stages = stages_of(h->call);
    const int64_t channels = t->channels[OF_KEYS], pitch = t->pitch[OF_KEYS];
    const bool pairs = cache_stages_of(h->call, OF_KEYS)->words->per_word == 2;
    const row_tensor q = row_tensor_of(h, TK_ATTENTION_Q, channels);
    _Alignas(CACHE_LINE) float room[3][MAX_HEAD_CHANNELS];
    const float *scales = read_factors(h, room[0], TK_ATTENTION_KEY_SCALES, OF_KEYS);
    const float *zero_points = read_factors(h, room[1], TK_ATTENTION_KEY_ZERO_POINTS, OF_KEYS);
    query_head at = first_row(h, t->ratio);
    for (int64_t row = 0; row < range_length(h->rows); row++, next_row(&at, t->ratio)) {
        uint32_t *own = words + row * t->query_words;
        float *values = pairs ? room[2] : (float *)own;
        tk_read_floats(stages->floats, values, row_in(&q, at), q.about.dtype, q.about.stride[2],
                       channels);
        if (channels < pitch)
            memset(values + channels, 0, 4 * (size_t)(pitch - channels));
        if (scales)
            stages->scale(values, scales, pitch);
        factors[row] = pairs ? stages->round_query(own, values, pitch) * t->scale : t->scale;
        offsets[row] = 0;
        for (int64_t k = 0; zero_points && k < channels; k++)
            offsets[row] += values[k] * zero_points[k];
    }
}

void tk_meet_chunk(chunk_rows *rows, const head_rows *h, int64_t number)
{
    const attention_tiling *t = tiling_of(h->call);
    const sequence s = *h->sequence;
    const int count = rows->count = (int)range_length(h->rows);
    query_head at = first_row(h, t->ratio);
    for (int row = 0; row < count; at = (query_head){at.query + 1, 0}) {
        const range seen = seen_by(t, &s, (range){at.query, at.query + 1});
        const int32_t first = (int32_t)min64(CHUNK, max64(0, seen.first - number * CHUNK)),
                      end = (int32_t)min64(CHUNK, max64(0, seen.end - number * CHUNK));
        for (const int64_t stop = min64(count, row + t->ratio - at.head); row < stop; row++) {
            rows->first[row] = first;
            rows->end[row] = end;
        }
    }
}

void tk_write_outputs(const head_rows *h, float *sums, const float *max, const float *sum)
{
    const attention_tiling *t = tiling_of(h->call);
    const attention_stages *stages = stages_of(h->call);
    const int count = (int)range_length(h->rows);
    const int64_t channels = t->channels[OF_VALUES], pitch = t->pitch[OF_VALUES];
    _Alignas(CACHE_LINE) float room[2][MAX_HEAD_CHANNELS], sinks[ROW_ROOM];
    finishing f = {
        .max = max,
        .sum = sum,
        .scales = read_factors(h, room[0], TK_ATTENTION_VALUE_SCALES, OF_VALUES),
        .zero_points = read_factors(h, room[1], TK_ATTENTION_VALUE_ZERO_POINTS, OF_VALUES),
    };
    if (t->tensors[TK_ATTENTION_SINKS].dtype) {
        query_head at = first_row(h, t->ratio);
        for (int row = 0; row < round_up(count, 16); row++, next_row(&at, t->ratio))
            sinks[row] = *(const float *)(h->call->buffers[TK_ATTENTION_SINKS] +
                                          offset_at(&t->tensors[TK_ATTENTION_SINKS],
                                                    h->head * t->ratio + at.head, 0));
        f.sinks = sinks;
    }
    cache_stages_of(h->call, OF_VALUES)->words->finish(sums, pitch, count, &f);

    const row_tensor out = row_tensor_of(h, TK_ATTENTION_OUT, channels);
    query_head at = first_row(h, t->ratio);
    for (int row = 0; row < count; row++, next_row(&at, t->ratio))
        tk_write_floats(stages->floats, row_in(&out, at), out.about.dtype, out.about.stride[2],
                        sums + row * pitch, channels);
}
