#include "kernels/attention/fold.h"

#include <math.h>
#include <string.h>

#include "kernels/attention/rows.h"
#include "kernels/vector/prefetch.h"

static void fold_rows(const head_rows *h)
{
    enum { CHUNKS_AHEAD = 4 }; /* other cores wrote them */
    const attention_tiling *t = tiling_of(h->call);
    const attention_stages *stages = stages_of(h->call);
    const word_stages *words = cache_stages_of(h->call, OF_VALUES)->words;
    const int64_t count = range_length(h->rows), pitch = t->pitch[OF_VALUES];
    _Alignas(CACHE_LINE) float sums[FOLDED_ROWS * MAX_HEAD_CHANNELS], max[16], sum[16];
    chunk_rows rows;
    memset(sums, 0, 4 * (size_t)(count * pitch));
    for (int i = 0; i < COUNT_OF(max); i++) {
        max[i] = -INFINITY;
        sum[i] = rows.max[i] = rows.sum[i] = rows.unit[i] = 0;
    }

    const range chunks = chunks_of(seen_by_rows(t, h->sequence, h->rows));
    for (int64_t number = chunks.first, asked = number; number < chunks.end; number++) {
        for (; asked < min64(chunks.end, number + CHUNKS_AHEAD); asked++)
            prefetch_span(TO_L1, kept_partials(h, asked), 0, count * t->partial_bytes);
        const char *partials = kept_partials(h, number);
        tk_meet_chunk(&rows, h, number, 1);
        for (int i = 0; i < count; i++) {
            if (rows.first[i] == rows.end[i])
                continue;
            const partial *p = (const partial *)(partials + i * t->partial_bytes);
            rows.max[i] = p->max;
            rows.sum[i] = p->sum;
            rows.unit[i] = p->unit;
        }
        stages->merge(max, sum, &rows);
        words->fold(sums, pitch, ((const partial *)partials)->words, t->partial_bytes / 4, &rows);
    }
    tk_write_outputs(h, sums, max, sum);
}

void tk_fold_tile(const call *c, const sequence *s, range heads, range rows)
{
    for (int64_t head = heads.first; head < heads.end; head++)
        for (int64_t row = rows.first; row < rows.end; row += FOLDED_ROWS)
            fold_rows(&(const head_rows){c, s, head, {row, min64(row + FOLDED_ROWS, rows.end)}});
}

void tk_fold_partials(const call *c, range rows)
{
    const attention_tiling *t = tiling_of(c);
    for (sequence s = BEFORE_THE_FIRST_SEQUENCE; rows.first < rows.end && next_sequence(c, &s);) {
        const int64_t heads = t->kv_heads * t->ratio, of_head = range_length(s.tokens) * t->ratio;
        while (rows.first < min64(rows.end, s.tokens.end * heads)) {
            const int64_t within = rows.first - s.tokens.first * heads, row = within % of_head;
            const int64_t head = within / of_head, count = min64(of_head - row, range_length(rows));
            tk_fold_tile(c, &s, (range){head, head + 1}, (range){row, row + count});
            rows.first += count;
        }
    }
}
