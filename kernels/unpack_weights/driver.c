/* unpack_weights's driver. */
#include "kernels/shared/index.h"
#include "kernels/unpack_weights/unpack_stages.h"

/* The row of w that output row number `row` takes, counted through the experts. */
static int64_t source_row(const call *c, const cursor *at, int64_t row)
{
    const unpack_tiling *t = tiling_of(c);
    return t->index_dtype
               ? read_index(c->buffers[TK_UNPACK_WEIGHTS_ROWS] + at->offset[UNPACK_AT_ROWS],
                            t->index_dtype)
               : row;
}

/* Consecutive output rows that come from one panel. */
typedef struct batch {
    const char *panel;
    int count;
    range lanes; /* that any of them has */
    int lane[PANEL];
    char *out[PANEL];
} batch;

static void write_batch(const call *c, const batch *b)
{
    const unpack_tiling *t = tiling_of(c);
    const unpack_stages *stages = stages_of(c);
    _Alignas(CACHE_LINE) unpacked_tile tile;
    for (int64_t k = 0; k < t->w.k; k += K_SUPERBLOCK) {
        const range ks = {k, min64(k + K_SUPERBLOCK, t->w.k)};
        stages->decode(tile, &t->w, b->panel, b->lanes, ks, t->scale);
        for (int i = 0; i < b->count; i++)
            tk_write_floats(stages->floats, b->out[i] + k * t->out_stride, t->out_dtype,
                            t->out_stride, tile[b->lane[i]], range_length(ks));
    }
}

static void run(const call *c, const task *k)
{
    const unpack_tiling *t = tiling_of(c);
    const range rows = units_of(c, k);
    if (t->w.k == 0 || range_length(rows) == 0)
        return;
    cursor at;
    cursor_seek(&at, &t->rows, rows.first);
    batch b = {0};
    for (int64_t row = rows.first; row < rows.end; row++, cursor_advance(&at, &t->rows, 1)) {
        const int64_t source = source_row(c, &at, row), output = source % t->w.n;
        const char *panel = c->buffers[TK_UNPACK_WEIGHTS_W] + source / t->w.n * t->w.expert_stride +
                            output / PANEL * t->w.panel_bytes;
        if (panel != b.panel || b.count == PANEL) {
            if (b.count > 0)
                write_batch(c, &b);
            b = (batch){panel, .lanes = {PANEL, 0}};
        }
        const int lane = (int)(output % PANEL);
        b.lanes = (range){min64(b.lanes.first, lane), max64(b.lanes.end, lane + 1)};
        b.lane[b.count] = lane;
        b.out[b.count++] = c->buffers[TK_UNPACK_WEIGHTS_OUT] + at.offset[UNPACK_AT_OUT];
    }
    write_batch(c, &b);
}

static tk_status check(call *c, tk_error *error)
{
    const unpack_tiling *t = tiling_of(c);
    return tk_check_row_numbers(c->buffers[TK_UNPACK_WEIGHTS_ROWS], t->index_dtype, &t->rows,
                                UNPACK_AT_ROWS, "w", t->w.experts * t->w.n, error);
}

const driver tk_unpack_weights_driver = {.check = check, .run = run};
