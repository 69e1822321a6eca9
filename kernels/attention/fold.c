#include "kernels/attention/fold.h"

#include <math.h>
#include <string.h>

#include "kernels/attention/rows.h"
#include "kernels/vector/prefetch.h"

enum { FOLDED_SUMS = 8 * MAX_HEAD_CHANNELS };

/* Up to FOLDED_ROWS rows of a sequence, which may be of several kv heads. */
typedef struct folding {
    _Alignas(CACHE_LINE) float sums[FOLDED_SUMS];
    float max[2 * FOLDED_ROWS], sum[2 * FOLDED_ROWS]; /* a vector may start at any row */
    range seen[FOLDED_ROWS];                          /* chunks */
    chunk_rows chunk;
} folding;

static void fold_chunk(folding *f, const call *c, const char *partials, int64_t number)
{
    const attention_tiling *t = tiling_of(c);
    chunk_rows *rows = &f->chunk;
    for (int i = 0; i < rows->count; i++) {
        rows->end[i] = number >= f->seen[i].first && number < f->seen[i].end;
        if (rows->end[i] == 0)
            continue;
        const partial *p = (const partial *)(partials + i * t->partial_bytes);
        rows->max[i] = p->max;
        rows->sum[i] = p->sum;
        rows->unit[i] = p->unit;
    }
    ((const attention_stages *)stages_of(c))->merge(f->max, f->sum, rows);
    cache_stages_of(c, OF_VALUES)
        ->words->fold(f->sums, t->pitch[OF_VALUES], ((const partial *)partials)->words,
                      t->partial_bytes / 4, rows);
}

/* The rows are numbered among the sequence's. */
static void fold_rows(const call *c, const sequence *s, range rows)
{
    enum { BYTES_AHEAD = 24 << 10 }; /* other cores wrote them */
    const attention_tiling *t = tiling_of(c);
    const int64_t count = range_length(rows), pitch = t->pitch[OF_VALUES],
                  of_head = range_length(s->tokens) * t->ratio, bytes = count * t->partial_bytes;
    folding f;
    memset(f.sums, 0, 4 * (size_t)(count * pitch));
    for (int i = 0; i < 2 * FOLDED_ROWS; i++) {
        f.max[i] = -INFINITY;
        f.sum[i] = f.chunk.max[i] = f.chunk.sum[i] = f.chunk.unit[i] = 0;
        f.chunk.first[i] = f.chunk.end[i] = 0;
    }
    f.chunk.count = (int)count;
    range chunks = {t->chunks, 0};
    for (int i = 0; i < count; i++) {
        const int64_t row = (rows.first + i) % of_head;
        f.seen[i] = chunks_of(seen_by_rows(t, s, (range){row, row + 1}));
        chunks = (range){min64(chunks.first, f.seen[i].first), max64(chunks.end, f.seen[i].end)};
    }

    const int64_t first = s->tokens.first * t->kv_heads * t->ratio + rows.first;
    for (int64_t number = chunks.first, asked = number; number < chunks.end; number++) {
        for (; asked < chunks.end && (asked - number) * bytes < BYTES_AHEAD; asked++)
            prefetch_span(TO_L2, kept_partials(c, first, asked), 0, bytes);
        fold_chunk(&f, c, kept_partials(c, first, number), number);
    }

    for (int64_t i = 0, row = rows.first; i < count; i = row - rows.first) {
        const range own = {row % of_head, min64(of_head, row % of_head + count - i)};
        tk_write_outputs(&(const head_rows){c, s, row / of_head, own}, f.sums + i * pitch,
                         f.max + i, f.sum + i);
        row += range_length(own);
    }
}

void tk_fold_partials(const call *c, range rows)
{
    const attention_tiling *t = tiling_of(c);
    const int64_t heads = t->kv_heads * t->ratio,
                  most = min64(FOLDED_ROWS, FOLDED_SUMS / t->pitch[OF_VALUES]);
    for (sequence s = BEFORE_THE_FIRST_SEQUENCE; rows.first < rows.end && next_sequence(c, &s);) {
        const int64_t before = s.tokens.first * heads, end = min64(rows.end, s.tokens.end * heads);
        while (rows.first < end) {
            const int64_t stop = min64(end, rows.first + most);
            fold_rows(c, &s, (range){rows.first - before, stop - before});
            rows.first = stop;
        }
    }
}
