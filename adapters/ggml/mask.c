/* Neighbouring queries are one sequence while each sees one more cell than the last, and perhaps
 * loses its oldest to a window; or, if the mask is not causal, while they see the same cells. At
 * worst each query is a sequence of its own, so any mask of 0 and -inf can be put this way. */
#include "mask.h"

enum { HIDDEN = 0xFC00, SIGN = 0x8000, NONE = -1 };

typedef struct reader {
    mask *m;
    const int32_t *rows;
    int32_t first_cell;
    bool may_slide, decided; /* whether it may have a window, and whether non_causal is settled */
    bool may_pad, padded;    /* see follow_ring */
    int32_t most_seen;

    /* The last sequence. Its first query saw `shared` cells, and its last sees from `oldest` on. */
    int32_t *cells, length, shared, oldest;
} reader;

static int32_t cell_at(const reader *r, int64_t column)
{
    return !r->rows              ? r->first_cell + (int32_t)column
           : r->rows[column] < 0 ? NONE
                                 : r->first_cell + r->rows[column];
}

static bool grow(int32_t **list, size_t *capacity, size_t count)
{
    int32_t *longer = count > *capacity ? realloc(*list, 2 * count * sizeof **list) : *list;
    if (longer && count > *capacity)
        *capacity = 2 * count;
    *list = longer ? longer : *list;
    return longer;
}

/* A window's cells are a run of a ring, in which a cell's number and its position are equal modulo
 * a chunk. The list is given the ring's order, and starts with the chunk of the oldest cell. So the
 * sums are those of a list from position 0, wherever the prompt was cut. The window hides the cells
 * that this adds. */
static void follow_ring(reader *r)
{
    mask_form *f = &r->m->form;
    const int32_t ring = (int32_t)r->m->source.columns, seen = r->length, *cells = r->cells;
    int32_t start = 0, gaps = 0;
    for (int32_t i = 1; i < seen; i++)
        if (cells[i] != cells[i - 1] + 1 && gaps++ == 0)
            start = i;
    if (gaps > (cells[seen - 1] - cells[0] == ring - 1))
        return;
    const int32_t oldest = cells[start] - r->first_cell, padding = oldest % ATTENTION_CHUNK;
    if (padding > 0 && f->window && f->window != seen)
        return;
    for (int32_t i = 0; i < padding + seen; i++)
        r->cells[i] = r->first_cell + (oldest - padding + i) % ring;
    r->length = r->shared = padding + seen;
    r->oldest = padding;
    r->padded |= padding > 0;
    f->window = padding > 0 ? seen : f->window;
}

static bool start_sequence(reader *r, const uint16_t *row)
{
    mask_form *f = &r->m->form;
    const int64_t columns = r->m->source.columns, room = list_room(&r->m->source);
    if (!grow(&f->cells, &r->m->cell_capacity, (size_t)((f->sequences + 1) * room)))
        return false;
    int32_t *cells = f->cells + f->sequences * room, length = 0;
    bool biased = false;
    for (int64_t c = 0; c < columns; c++) {
        const bool seen = !row || (row[c] & ~SIGN) == 0;
        biased |= !seen && row[c] != HIDDEN;
        cells[length] = cell_at(r, c);
        length += seen && cells[length] != NONE;
    }
    if (biased || length == 0)
        f->unusable = biased ? "its mask adds to the scores" : "a query sees nothing";
    f->query_lengths[f->sequences++] = 0;
    r->cells = cells;
    r->length = r->shared = length;
    r->oldest = 0;
    if (r->may_pad && length > 0)
        follow_ring(r);
    return true;
}

typedef struct change {
    int32_t gained, lost; /* cells, or NONE */
    bool other;           /* there is more to it than that */
} change;

static change compare(const reader *r, const uint16_t *before, const uint16_t *row)
{
    enum { STRETCH = 128 };
    const int64_t columns = row ? r->m->source.columns : 0;
    change d = {NONE, NONE};
    for (int64_t first = 0; first < columns && !d.other; first += STRETCH) {
        const int64_t end = MIN(first + STRETCH, columns);
        if (memcmp(before + first, row + first, (size_t)(end - first) * sizeof *row) == 0)
            continue;
        for (int64_t c = first; c < end; c++) {
            if (before[c] == row[c] || cell_at(r, c) == NONE)
                continue;
            int32_t *cell = row[c] == HIDDEN ? &d.lost : &d.gained;
            d.other |= *cell != NONE || (before[c] ^ row[c]) != HIDDEN || (before[c] && row[c]);
            *cell = cell_at(r, c);
        }
    }
    return d;
}

/* A ring's oldest cell can be in any column, so it is moved to the front of those still seen. */
static bool slide(reader *r, int32_t lost)
{
    const int32_t seen = r->length - r->oldest;
    if (!r->may_slide || seen < r->most_seen)
        return false;
    int32_t at = r->oldest;
    while (at < r->shared - 1 && r->cells[at] != lost)
        at++;
    if (r->cells[at] != lost || (r->m->form.window && r->m->form.window != seen))
        return false;
    r->cells[at] = r->cells[r->oldest];
    r->cells[r->oldest++] = lost;
    r->m->form.window = seen;
    return true;
}

static bool goes_on(reader *r, change d)
{
    mask_form *f = &r->m->form;
    const bool same = d.gained == NONE && d.lost == NONE;
    if (d.other || (!same && d.gained == NONE) || (r->decided && same != f->non_causal))
        return false;
    if (same ? f->query_lengths[f->sequences - 1] == r->length
             : r->length == list_room(&r->m->source) || (d.lost != NONE && !slide(r, d.lost)))
        return false;
    if (!same)
        r->cells[r->length++] = d.gained;
    r->decided = true;
    f->non_causal = same;
    return true;
}

static const uint16_t *row_at(const node *t, int64_t stream, int64_t query)
{
    return t ? (const uint16_t *)((const char *)t->data + (size_t)(stream % t->ne[3]) * t->nb[3] +
                                  (size_t)query * t->nb[1])
             : NULL;
}

static bool read_streams(reader *r)
{
    const mask_source *s = &r->m->source;
    mask_form *f = &r->m->form;
    *f = (mask_form){f->lengths, f->lengths + s->queries * s->streams, f->cells};
    for (int64_t stream = 0; stream < s->streams; stream++) {
        r->rows = s->rows ? (const int32_t *)s->rows->data + stream * stride_of(s->rows, 1) : NULL;
        r->first_cell = (int32_t)(stream * s->stream_cells);
        for (int64_t i = 0; i < s->queries && !f->unusable; i++) {
            const uint16_t *row = row_at(s->mask, stream, i);
            if (!(i > 0 && goes_on(r, compare(r, row_at(s->mask, stream, i - 1), row))) &&
                !start_sequence(r, row))
                return false;
            f->lengths[f->sequences - 1] = r->length;
            f->query_lengths[f->sequences - 1]++;
            r->most_seen = MAX(r->most_seen, r->length - r->oldest);
        }
    }
    return true;
}

/* One window serves all the sequences, so it will not do if any query sees further. Each attempt
 * asks less of the mask than the last. */
bool read_mask(mask *m)
{
    if (!grow(&m->form.lengths, &m->list_capacity,
              (size_t)(2 * m->source.queries * m->source.streams)))
        return false;
    for (int attempt = m->source.rows ? 1 : 0;; attempt++) {
        reader r = {m, .may_pad = attempt < 1, .may_slide = attempt < 2};
        if (!read_streams(&r))
            return false;
        if (m->form.window == 0 ||
            (m->form.window == r.most_seen && !(r.padded && m->form.non_causal)))
            return true;
    }
}

void free_mask(mask *m)
{
    free(m->form.lengths);
    free(m->form.cells);
}
