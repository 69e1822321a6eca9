#include "kernels/attention/cache.h"

#include <string.h>

#include "kernels/attention/lookahead.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/vector/prefetch.h"

static range bands_of(range positions)
{
    return (range){positions.first / BAND, ceil_div(positions.end, BAND)};
}

static range wanted_of_band(const chunk *k, int64_t number)
{
    return (range){max64(k->wanted.first, number * BAND),
                   min64(k->wanted.end, (number + 1) * BAND)};
}

static const int64_t *strides_of(const chunk *k, int tensor)
{
    return ((const attention_tiling *)tiling_of(k->call))->tensors[tensor].stride;
}

static const char *start_of_head(const chunk *k, int tensor, int64_t head)
{
    return k->call->buffers[tensor] + head * strides_of(k, tensor)[ALONG_HEADS];
}

static int64_t offset_of(const chunk *k, int tensor, slot at)
{
    const int64_t *stride = strides_of(k, tensor);
    return at.page * stride[ALONG_PAGES] + at.offset * stride[ALONG_POSITIONS];
}

/* ---- Where the positions are ---- */

/* The offset of each wanted position, in a tensor that has these strides. */
static void locate(int64_t *offsets, const chunk *k, int64_t page_stride, int64_t stride)
{
    const attention_tiling *t = tiling_of(k->call);
    const operand table = t->tensors[TK_ATTENTION_PAGE_TABLE];
    const int64_t length = t->page_length, first = k->number * CHUNK + k->wanted.first;
    int64_t *to = offsets + k->wanted.first, *const end = offsets + k->wanted.end;
    if (length == 1 && table.dtype == TK_INT32) {
        const char *page = k->call->buffers[TK_ATTENTION_PAGE_TABLE] +
                           offset_at(&table, k->sequence->number, first);
#pragma GCC unroll 4
        for (; to < end; to++, page += table.stride[1])
            *to = *(const int32_t *)page * page_stride;
        return;
    }
    for (int64_t index = first / length, skipped = first % length; to < end; skipped = 0) {
        int64_t at = page_of(k->call, k->sequence, index++) * page_stride + skipped * stride;
        const int64_t *const stop = to + min64(end - to, length - skipped);
#pragma GCC unroll 8
        for (; to < stop; to++, at += stride)
            *to = at;
    }
}

static void repeat_ends(int64_t offsets[CHUNK + BAND], range wanted)
{
    const int64_t first = offsets[wanted.first], last = offsets[wanted.end - 1];
    for (int64_t i = 0; i < wanted.first; i++)
        offsets[i] = first;
    for (int64_t i = wanted.end; i < CHUNK + BAND; i++)
        offsets[i] = last;
}

static void find_bands(chunk *k)
{
    const range bands = bands_of(k->wanted);
    const int64_t page_length = ((const attention_tiling *)tiling_of(k->call))->page_length;
    k->whole = 0;
    int64_t index = 0;                                    /* in the page table */
    int64_t offset = k->number * CHUNK + k->wanted.first; /* in that page */
    for (int64_t b = bands.first; b < bands.end; b++) {
        if (offset == page_length) { /* the usual way onto a page, which needs no division */
            index++;
            offset = 0;
        } else if (offset > page_length) {
            index += (uint32_t)offset / (uint32_t)page_length;
            offset = (uint32_t)offset % (uint32_t)page_length;
        }
        const int64_t skipped = wanted_of_band(k, b).first - b * BAND;
        k->bands[b] = (slot){page_of(k->call, k->sequence, index), max64(0, offset - skipped)};
        k->whole |= (unsigned)(offset >= skipped && offset - skipped + BAND <= page_length) << b;
        offset += BAND - skipped;
    }
}

void tk_find_chunk(chunk *k, const call *c, const sequence *s, int64_t number, range positions)
{
    const attention_tiling *t = tiling_of(c);
    k->call = c;
    k->sequence = s;
    k->number = number;
    k->wanted = within_chunk(positions, number);
    if (t->order[OF_KEYS] == BY_CHANNEL || t->scaling[OF_KEYS] == SCALED_BY_TOKEN ||
        t->scaling[OF_VALUES] == SCALED_BY_TOKEN)
        find_bands(k);

    /* The offsets of transposed keys are for the lookahead alone, which takes a position for its
     * share of the page. */
    int64_t strides[2][2];
    for (int of = OF_KEYS; of <= OF_VALUES; of++) {
        const int64_t *stride = strides_of(k, TK_ATTENTION_KEYS + of);
        strides[of][0] = stride[ALONG_PAGES];
        strides[of][1] = t->order[of] == BY_CHANNEL ? t->row_bytes[of] : stride[ALONG_POSITIONS];
        const bool alike = of == OF_VALUES && !memcmp(strides[0], strides[1], sizeof *strides);
        k->offsets[of] = k->tables[alike ? OF_KEYS : of];
        if (alike)
            break;
        locate(k->tables[of], k, strides[of][0], strides[of][1]);
        repeat_ends(k->tables[of], k->wanted);
    }
}

/* ---- Keys and values ---- */

/* Copies some positions into rows or columns of `staged`, which has these strides. */
static void stage(char *staged, int64_t position_stride, int64_t channel_stride, const chunk *k,
                  int of, int64_t head, const int64_t *offsets, range positions)
{
    const attention_tiling *t = tiling_of(k->call);
    const operand *cache = &t->tensors[TK_ATTENTION_KEYS + of];
    const char *start = start_of_head(k, TK_ATTENTION_KEYS + of, head);
    for (int64_t i = positions.first; i < positions.end; i++)
        tk_copy_strided(staged + i * position_stride, channel_stride, start + offsets[i],
                        cache->stride[ALONG_CHANNELS], dtype_bytes(cache->dtype), t->channels[of]);
}

/* Rows are padded with zeros. */
static void stage_rows(cache_rows *rows, const chunk *k, int of, int64_t head, row_places *places,
                       char *staged)
{
    const attention_tiling *t = tiling_of(k->call);
    const int64_t size = dtype_bytes(t->tensors[TK_ATTENTION_KEYS + of].dtype),
                  stride = rows->channels * size;
    memset(staged + k->wanted.first * stride, 0, (size_t)(range_length(k->wanted) * stride));
    stage(staged, stride, size, k, of, head, k->offsets[of], k->wanted);
    for (int64_t i = k->wanted.first; i < k->wanted.end; i++)
        places->offsets[i] = i * stride;
    repeat_ends(places->offsets, k->wanted);
    rows->start = staged;
    rows->offsets = places->offsets;
}

/* A band that crosses pages is copied. */
static void find_transposed(const chunk *k, int64_t head, row_places *places, char *staged)
{
    const attention_tiling *t = tiling_of(k->call);
    const int64_t *stride = strides_of(k, TK_ATTENTION_KEYS), size = stride[ALONG_POSITIONS];
    const range bands = bands_of(k->wanted);
    if (__builtin_popcount(k->whole) < range_length(bands))
        locate(places->offsets, k, stride[ALONG_PAGES], size);
    for (int64_t b = bands.first; b < bands.end; b++) {
        if (k->whole >> b & 1) {
            places->bands[b] = (band){start_of_head(k, TK_ATTENTION_KEYS, head) +
                                          offset_of(k, TK_ATTENTION_KEYS, k->bands[b]),
                                      stride[ALONG_CHANNELS]};
            continue;
        }
        char *own = staged + b * BAND * t->row_bytes[OF_KEYS];
        memset(own, 0, (size_t)(BAND * t->row_bytes[OF_KEYS]));
        stage(own - b * BAND * size, size, BAND * size, k, OF_KEYS, head, places->offsets,
              wanted_of_band(k, b));
        places->bands[b] = (band){own, BAND * size};
    }
    for (int64_t b = 0; b < BANDS; b++)
        if (b < bands.first || b >= bands.end)
            places->bands[b] = places->bands[bands.first];
}

void tk_find_rows(cache_rows *rows, const chunk *k, int of, int64_t head, row_places *places,
                  char *scratch)
{
    const attention_tiling *t = tiling_of(k->call);
    rows->start = start_of_head(k, TK_ATTENTION_KEYS + of, head);
    rows->offsets = k->offsets[of];
    rows->bands = NULL;
    rows->wanted = k->wanted;
    rows->channels = round_up(t->channels[of], 16);
    rows->room = scratch + t->columns_at;
    if (t->order[of] == SCATTERED) {
        stage_rows(rows, k, of, head, places, scratch + t->staged_at);
    } else if (t->order[of] == BY_CHANNEL) {
        find_transposed(k, head, places, scratch + t->staged_at);
        rows->bands = places->bands;
    }
}

/* ---- Scales, and the lookahead ---- */

void tk_read_token_scales(float scales[CHUNK], const chunk *k, int of, int64_t head)
{
    const attention_tiling *t = tiling_of(k->call);
    const int tensor = TK_ATTENTION_KEY_SCALES + of;
    const int64_t *stride = strides_of(k, tensor);
    const char *start = start_of_head(k, tensor, head);
    const range bands = bands_of(k->wanted);
    if (stride[ALONG_POSITIONS] == 4 && __builtin_popcount(k->whole) == range_length(bands)) {
        for (int64_t b = bands.first; b < bands.end; b++)
            memcpy(scales + b * BAND, start + offset_of(k, tensor, k->bands[b]), 4 * BAND);
    } else {
        int64_t offsets[CHUNK];
        locate(offsets, k, stride[ALONG_PAGES], stride[ALONG_POSITIONS]);
        for (int64_t i = k->wanted.first; i < k->wanted.end; i++)
            scales[i] = *(const float *)(start + offsets[i]);
    }
    if (t->reciprocal)
        ((const attention_stages *)stages_of(k->call))
            ->invert(scales + bands.first * BAND, range_length(bands) * BAND);
}

/* A row is asked for by the last byte of each line's worth. If it does not start a line, it shares
 * the line that this leaves out with the row before it in memory. */
void tk_aim_lookahead(lookahead *ahead, const chunk *k, int of, int64_t head)
{
    const attention_tiling *t = tiling_of(k->call);
    ahead->next = (wanted_rows){.start = start_of_head(k, TK_ATTENTION_KEYS + of, head),
                                .first = k->offsets[of] + k->wanted.first,
                                .rows = k->offsets[of] + k->wanted.first,
                                .end = k->offsets[of] + k->wanted.end,
                                .at = (t->row_bytes[of] - 1) % CACHE_LINE,
                                .row_bytes = t->row_bytes[of]};
    if (t->scaling[of] != SCALED_BY_TOKEN)
        return;
    const int tensor = TK_ATTENTION_KEY_SCALES + of;
    const char *scales = start_of_head(k, tensor, head);
    const range bands = bands_of(k->wanted);
    for (int64_t b = bands.first; b < bands.end; b++) {
        prefetch_line(TO_L2, scales, offset_of(k, tensor, k->bands[b]));
        prefetch_line(TO_L2, scales, offset_of(k, tensor, k->bands[b]) + CACHE_LINE - 4);
    }
}

void tk_take_lead(lookahead *ahead)
{
    enum { LEAD_BYTES = 12288 }; /* several times what is in flight, and a part of L1 */
    while (ahead->next.rows && look_ahead(TO_L2, ahead))
        continue;
    const int64_t lead = min64(CHUNK, LEAD_BYTES / (uint32_t)ahead->now.row_bytes);
    while (ahead->now.rows - ahead->now.first < lead && look_ahead(TO_L2, ahead))
        continue;
}
