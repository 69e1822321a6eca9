#include "kernels/attention/rows.h"

#include <string.h>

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

/* Where some of the rows lie in q or in the output, counted from the first of them all. */
static void find_rows(float_rows *found, const head_rows *h, int tensor, int of, range rows)
{
    const attention_tiling *t = tiling_of(h->call);
    const operand o = t->tensors[tensor];
    const int64_t ratio = t->ratio, first = h->rows.first + rows.first;
    char *start =
        h->call->buffers[tensor] + offset_at(&o, h->sequence->tokens.first, h->head * ratio);
    query_head at = {first / ratio, first % ratio};
    for (int64_t row = 0; row < range_length(rows); row++, next_row(&at, ratio))
        found->starts[row] = start + offset_at(&o, at.query, at.head);
    found->count = (int)range_length(rows);
    found->dtype = o.dtype;
    found->channels = t->channels[of];
    found->ahead = o.stride[0] * (ratio > 2 ? 4 : 12);
}

static bool are_whole_vectors(const float_rows *rows, int64_t stride)
{
    return stride == dtype_bytes(rows->dtype) && rows->channels % 16 == 0;
}

/* As f32, padded with zeros. */
static void read_rows(float *values, const head_rows *h, range rows)
{
    const attention_tiling *t = tiling_of(h->call);
    const attention_stages *stages = stages_of(h->call);
    const int64_t stride = t->tensors[TK_ATTENTION_Q].stride[2], pitch = t->pitch[OF_KEYS];
    float_rows q;
    find_rows(&q, h, TK_ATTENTION_Q, OF_KEYS, rows);
    if (q.channels < pitch)
        memset(values, 0, 4 * (size_t)(q.count * pitch));
    if (are_whole_vectors(&q, stride))
        stages->read_rows(values, pitch, &q);
    else
        for (int row = 0; row < q.count; row++)
            tk_read_floats(stages->floats, values + row * pitch, q.starts[row], q.dtype, stride,
                           q.channels);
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
void tk_read_queries(const head_rows *h, uint32_t *words, float *factors, float *offsets,
                     float *spare)
{
    const attention_tiling *t = tiling_of(h->call);
    const attention_stages *stages = stages_of(h->call);
    const int64_t channels = t->channels[OF_KEYS], pitch = t->pitch[OF_KEYS];
    const bool pairs = cache_stages_of(h->call, OF_KEYS)->words->per_word == 2;
    _Alignas(CACHE_LINE) float room[2][MAX_HEAD_CHANNELS];
    const float *scales = read_factors(h, room[0], TK_ATTENTION_KEY_SCALES, OF_KEYS);
    const float *zero_points = read_factors(h, room[1], TK_ATTENTION_KEY_ZERO_POINTS, OF_KEYS);
    for (range rows = {0, 0}; rows.end < range_length(h->rows);) {
        rows = (range){rows.end, min64(range_length(h->rows),
                                       rows.end + (pairs ? QUERY_BATCH : TILE_ROWS_OF_Q))};
        const int count = (int)range_length(rows);
        float *values = pairs ? spare : (float *)words, units[QUERY_BATCH];
        read_rows(values, h, rows);
        for (int row = 0; scales && row < count; row++)
            stages->scale(values + row * pitch, scales, pitch);
        if (pairs)
            stages->round_queries(words + rows.first * t->query_words, units, values, pitch, count,
                                  zero_points != NULL);
        for (int row = 0; row < count; row++) {
            float offset = 0;
            for (int64_t k = 0; zero_points && k < channels; k++)
                offset += values[row * pitch + k] * zero_points[k];
            offsets[rows.first + row] = offset;
            factors[rows.first + row] = pairs ? units[row] * t->scale : t->scale;
        }
    }
}

void tk_meet_chunk(chunk_rows *rows, const head_rows *h, int64_t number, int heads)
{
    const attention_tiling *t = tiling_of(h->call);
    const sequence s = *h->sequence;
    const int count = (int)range_length(h->rows);
    rows->count = count * heads;
    const range first_seen = seen_by_rows(t, &s, (range){h->rows.first, h->rows.first + 1}),
                last_seen = seen_by_rows(t, &s, (range){h->rows.end - 1, h->rows.end});
    const range common = within_chunk((range){last_seen.first, first_seen.end}, number),
                any = within_chunk((range){first_seen.first, last_seen.end}, number);
    if (common.first == any.first && common.end == any.end && any.first < any.end) {
        for (int row = 0; row < rows->count; row += 16) {
            for (int i = row; i < row + 16; i++) {
                rows->first[i] = (int32_t)any.first;
                rows->end[i] = (int32_t)any.end;
            }
        }
        return;
    }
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
    for (int row = count; row < rows->count; row++) {
        rows->first[row] = rows->first[row - count];
        rows->end[row] = rows->end[row - count];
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

    const int64_t stride = t->tensors[TK_ATTENTION_OUT].stride[2];
    float_rows out;
    find_rows(&out, h, TK_ATTENTION_OUT, OF_VALUES, (range){0, count});
    if (are_whole_vectors(&out, stride))
        stages->write_rows(&out, sums, pitch);
    else
        for (int row = 0; row < count; row++)
            tk_write_floats(stages->floats, out.starts[row], out.dtype, stride, sums + row * pitch,
                            channels);
}
