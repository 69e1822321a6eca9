#include "kernels/attention/cache.h"

#include <string.h>

#include "kernels/shared/strided_copy.h"
#include "kernels/vector/prefetch.h"

static range bands_of(range positions)
{
    return (range){positions.first / BAND, ceil_div(positions.end, BAND)};
}

static unsigned all_of(range bands)
{
    return (1U << bands.end) - (1U << bands.first);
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

static void repeat_ends(int64_t offsets[CHUNK + 2 * BAND], range wanted)
{
    const int64_t first = offsets[wanted.first], last = offsets[wanted.end - 1];
    for (int64_t i = 0; i < wanted.first; i++)
        offsets[i] = first;
    for (int64_t i = wanted.end; i < CHUNK + 2 * BAND; i++)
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

/* The offsets of transposed keys are for the lookahead alone, which takes a position for its share
 * of the page. */
static int64_t position_stride(const chunk *k, int of)
{
    const attention_tiling *t = tiling_of(k->call);
    return t->order[of] == BY_CHANNEL ? t->row_bytes[of]
                                      : strides_of(k, TK_ATTENTION_KEYS + of)[ALONG_POSITIONS];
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

    int64_t strides[2][2];
    for (int of = OF_KEYS; of <= OF_VALUES; of++) {
        strides[of][0] = strides_of(k, TK_ATTENTION_KEYS + of)[ALONG_PAGES];
        strides[of][1] = position_stride(k, of);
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
static void stage(char *staged, int64_t stride, int64_t channel_stride, const chunk *k, int of,
                  int64_t head, const int64_t *offsets, range positions)
{
    const attention_tiling *t = tiling_of(k->call);
    const operand *cache = &t->tensors[TK_ATTENTION_KEYS + of];
    const char *start = start_of_head(k, TK_ATTENTION_KEYS + of, head);
    for (int64_t i = positions.first; i < positions.end; i++)
        tk_copy_strided(staged + i * stride, channel_stride, start + offsets[i],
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
    if (k->whole != all_of(bands))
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

void tk_read_token_scales(float *scales, const chunk *k, int of, range heads)
{
    const attention_tiling *t = tiling_of(k->call);
    const int tensor = TK_ATTENTION_KEY_SCALES + of;
    const int64_t *stride = strides_of(k, tensor);
    const range bands = bands_of(k->wanted);
    const bool by_bands = stride[ALONG_POSITIONS] == 4 && k->whole == all_of(bands);
    int64_t offsets[CHUNK];
    if (by_bands)
        for (int64_t b = bands.first; b < bands.end; b++)
            offsets[b] = offset_of(k, tensor, k->bands[b]);
    else
        locate(offsets, k, stride[ALONG_PAGES], stride[ALONG_POSITIONS]);
    for (int64_t head = heads.first; head < heads.end; head++, scales += CHUNK) {
        const char *start = start_of_head(k, tensor, head);
        if (by_bands)
            for (int64_t b = bands.first; b < bands.end; b++)
                memcpy(scales + b * BAND, start + offsets[b], 4 * BAND);
        else
            for (int64_t i = k->wanted.first; i < k->wanted.end; i++)
                scales[i] = *(const float *)(start + offsets[i]);
        if (t->reciprocal)
            ((const attention_stages *)stages_of(k->call))
                ->invert(scales + bands.first * BAND, range_length(bands) * BAND);
    }
}

void tk_ask_for_token_scales(const chunk *k, int64_t head)
{
    const attention_tiling *t = tiling_of(k->call);
    const range bands = bands_of(k->wanted);
    for (int of = OF_KEYS; of <= OF_VALUES; of++) {
        if (t->scaling[of] != SCALED_BY_TOKEN)
            continue;
        const int tensor = TK_ATTENTION_KEY_SCALES + of;
        const char *start = start_of_head(k, tensor, head);
        for (int64_t b = bands.first; b < bands.end; b++) {
            prefetch_line(TO_L2, start, offset_of(k, tensor, k->bands[b]));
            prefetch_line(TO_L2, start, offset_of(k, tensor, k->bands[b]) + 4 * BAND - 4);
        }
    }
}

/* Joins the wanted positions, each `width` bytes, into runs: one at a time, or else a page at a
 * time if a page has no gaps. Returns their count. */
static int find_runs(range *runs, const chunk *k, int of, int64_t width)
{
    const attention_tiling *t = tiling_of(k->call);
    const int64_t *offsets = k->offsets[of], end = k->wanted.end;
    const int64_t together = position_stride(k, of) == width ? t->page_length : 1;
    int64_t i = k->wanted.first, left = together - (k->number * CHUNK + i) % together;
    range *run = runs;
    *run = (range){offsets[i], offsets[i]};
    int64_t reach = offsets[i];
    for (; together == 1 && i < end; reach = offsets[i++] + width) {
        if (offsets[i] != reach) {
            run->end = reach;
            (++run)->first = offsets[i];
        }
    }
    run->end = reach;
    for (; i < end; i += left, left = together) {
        if (offsets[i] != reach)
            (++run)->first = offsets[i];
        run->end = reach = offsets[i] + min64(left, end - i) * width;
    }
    return (int)(run + 1 - runs);
}

/* Heads that a position has side by side share their runs. */
void tk_aim_lookahead(lookahead *ahead, const chunk *k, int of, range heads)
{
    const attention_tiling *t = tiling_of(k->call);
    const int64_t stride = strides_of(k, TK_ATTENTION_KEYS + of)[ALONG_HEADS];
    const int64_t together = stride == t->row_bytes[of] ? range_length(heads) : 1;
    const int own = find_runs(ahead->runs, k, of, together * t->row_bytes[of]);
    ahead->start = (uintptr_t)start_of_head(k, TK_ATTENTION_KEYS + of, heads.first);
    ahead->next = 0;
    ahead->count = (int)min64(MOST_RUNS, range_length(heads) / together * own);
    for (int i = 0; i < min64(own, BANDS); i++) /* their pages miss the TLB together, not in turn */
        prefetch_line(TO_L2, (const void *)ahead->start, ahead->runs[i].first);
    for (int i = own; i < ahead->count; i++)
        ahead->runs[i] =
            (range){ahead->runs[i - own].first + stride, ahead->runs[i - own].end + stride};
}

void tk_finish_lookahead(lookahead *ahead)
{
    while (look_ahead(ahead))
        continue;
}
