#include "kernels/attention/cache.h"

#include <string.h>

#include "kernels/shared/prefetch.h"
#include "kernels/shared/strided_copy.h"

static range bands_of(range positions)
{
    return (range){positions.first / BAND, ceil_div(positions.end, BAND)};
}

static range wanted_of_band(const chunk *k, int64_t number)
{
    return (range){max64(k->wanted.first, number * BAND),
                   min64(k->wanted.end, (number + 1) * BAND)};
}

/* Positions are under 2^31, and a narrow division is quicker. */
static slot slot_at(const chunk *k, int64_t position)
{
    const attention_tiling *t = tiling_of(k->call);
    const uint32_t at = (uint32_t)(k->start + position),
                   length = (uint32_t)min64(t->page_length, INT32_MAX);
    return (slot){page_of(k->call, k->sequence, at / length), at % length};
}

void tk_find_chunk(chunk *k, const call *c, const sequence *s, int64_t head, int64_t number,
                   range positions)
{
    k->call = c;
    k->sequence = s;
    k->head = head;
    k->start = number * CHUNK;
    k->wanted = within_chunk(positions, number);
    const range bands = bands_of(k->wanted);
    const int64_t page_length = ((const attention_tiling *)tiling_of(c))->page_length;
    k->whole = 0;
    int64_t index = 0,
            offset = k->start + k->wanted.first; /* in the page table, and in that page */
    for (int64_t b = bands.first; b < bands.end; b++) {
        if (offset == page_length) { /* the usual way onto a page, which needs no division */
            index++;
            offset = 0;
        } else if (offset > page_length) {
            index += (uint32_t)offset / (uint32_t)page_length;
            offset = (uint32_t)offset % (uint32_t)page_length;
        }
        const int64_t skipped = wanted_of_band(k, b).first - b * BAND;
        k->bands[b] = (slot){page_of(c, s, index), max64(0, offset - skipped)};
        k->whole |= (unsigned)(offset >= skipped && offset - skipped + BAND <= page_length) << b;
        offset += BAND - skipped;
    }
}

static const char *address_of(const chunk *k, int tensor, slot at)
{
    const int64_t *stride = ((const attention_tiling *)tiling_of(k->call))->tensors[tensor].stride;
    return k->call->buffers[tensor] + at.page * stride[ALONG_PAGES] +
           k->head * stride[ALONG_HEADS] + at.offset * stride[ALONG_POSITIONS];
}

/* A copy of a band that no packer can read where it lies, with rows that are padded with zeros.
 * Returns their stride. */
static int64_t stage_band(char *staged, const chunk *k, int of, int64_t number)
{
    const attention_tiling *t = tiling_of(k->call);
    const int tensor = TK_ATTENTION_KEYS + of;
    const int64_t size = dtype_bytes(t->tensors[tensor].dtype),
                  stride = round_up(t->channels[of], 16) * size;
    const range wanted = wanted_of_band(k, number);
    memset(staged, 0, (size_t)(BAND * stride));
    for (int64_t i = wanted.first; i < wanted.end; i++)
        tk_copy_strided(staged + i % BAND * stride, size, address_of(k, tensor, slot_at(k, i)),
                        t->tensors[tensor].stride[ALONG_CHANNELS], size, t->channels[of]);
    return stride;
}

static inline void find_band(band *to, const chunk *k, int of, int64_t number, char *staged)
{
    const attention_tiling *t = tiling_of(k->call);
    const int tensor = TK_ATTENTION_KEYS + of;
    if (t->order[of] == SCATTERED || !(k->whole >> number & 1)) {
        *to = (band){staged, stage_band(staged, k, of, number)};
        return;
    }
    const bool transposed = t->order[of] == BY_CHANNEL;
    *to = (band){address_of(k, tensor, k->bands[number]),
                 t->tensors[tensor].stride[transposed ? ALONG_CHANNELS : ALONG_POSITIONS],
                 transposed};
}

void tk_pack_chunk(uint32_t *to, const chunk *k, int of, range positions, char *staged,
                   lookahead *ahead)
{
    const attention_tiling *t = tiling_of(k->call);
    const attention_stages *stages = stages_of(k->call);
    const int64_t band_words = of == OF_KEYS           ? BAND
                               : stages->per_word == 2 ? BAND / 2 * STRIP_WORDS
                                                       : BAND * STRIP_WORDS;
    const range bands = bands_of(
        (range){max64(positions.first, k->wanted.first), min64(positions.end, k->wanted.end)});
    for (int64_t b = bands.first; b < bands.end; b++) {
        band from;
        find_band(&from, k, of, b, staged);
        stages->pack[of](to + (b - positions.first / BAND) * band_words, &from,
                         round_up(t->channels[of], 16), ahead);
    }
}

/* There is room to stage one band, so that goes by itself. */
void tk_multiply_chunk(const product *p, const chunk *k, int of, char *staged, lookahead *ahead)
{
    const attention_tiling *t = tiling_of(k->call);
    const attention_stages *stages = stages_of(k->call);
    const range bands = bands_of(of == OF_KEYS ? k->wanted
                                               : (range){p->depth.first * stages->per_word,
                                                         p->depth.end * stages->per_word});
    const unsigned in_place = t->order[of] == SCATTERED ? 0 : k->whole;
    band_run run;
    for (int64_t b = bands.first; b < bands.end;) {
        band first;
        find_band(&first, k, of, b, staged);
        run.stride = first.stride;
        run.transposed = first.transposed;
        run.numbers.first = b;
        run.starts[b] = first.start;
        while (++b < bands.end && (in_place >> (b - 1) & 3) == 3)
            run.starts[b] = address_of(k, TK_ATTENTION_KEYS + of, k->bands[b]);
        run.numbers.end = b;
        run.starts[b] = first.start;
        stages->multiply_direct[of](p, &run, ahead);
    }
}

void tk_read_token_scales(float scales[CHUNK], const chunk *k, int of)
{
    const attention_tiling *t = tiling_of(k->call);
    const int tensor = TK_ATTENTION_KEY_SCALES + of;
    const int64_t stride = t->tensors[tensor].stride[ALONG_POSITIONS];
    const range bands = bands_of(k->wanted);
    for (int64_t b = bands.first; b < bands.end; b++) {
        const range wanted = wanted_of_band(k, b);
        if (!(k->whole >> b & 1))
            for (int64_t i = wanted.first; i < wanted.end; i++)
                scales[i] = *(const float *)address_of(k, tensor, slot_at(k, i));
        else if (stride == 4)
            memcpy(scales + b * BAND, address_of(k, tensor, k->bands[b]), 4 * BAND);
        else
            tk_copy_strided((char *)(scales + b * BAND), 4, address_of(k, tensor, k->bands[b]),
                            stride, 4, BAND);
    }
    if (t->reciprocal)
        ((const attention_stages *)stages_of(k->call))
            ->invert(scales + bands.first * BAND, range_length(bands) * BAND);
}

/* Where a page's head is one stretch of memory, a band is taken for its share of that, which
 * suits transposed keys too. Otherwise it is the start of each of its rows. */
void tk_aim_lookahead(lookahead *ahead, const chunk *k, int of)
{
    const attention_tiling *t = tiling_of(k->call);
    const operand *cache = &t->tensors[TK_ATTENTION_KEYS + of];
    const int64_t row_bytes = t->channels[of] * dtype_bytes(cache->dtype),
                  stride = cache->stride[ALONG_POSITIONS];
    const bool apart = stride > row_bytes;
    const range bands = bands_of(k->wanted);
    ahead->pitch = apart ? (uintptr_t)stride : 2 * CACHE_LINE;
    ahead->length = (uintptr_t)(BAND * max64(stride, row_bytes));
    ahead->at = ahead->end = 0;
    ahead->bands = 0;
    for (int64_t b = 0; b < BANDS; b++) {
        const slot at = k->bands[max64(bands.first, min64(b, bands.end - 1))];
        ahead->starts[b] = (uintptr_t)address_of(k, TK_ATTENTION_KEYS + of, (slot){at.page}) +
                           (uintptr_t)(at.offset * max64(stride, row_bytes));
        if (t->scaling[of] == SCALED_BY_TOKEN) {
            const char *scales = address_of(k, TK_ATTENTION_KEY_SCALES + of, at);
            prefetch_line(TO_L2, scales, 0);
            prefetch_line(TO_L2, scales, CACHE_LINE - 4);
        }
    }
}
