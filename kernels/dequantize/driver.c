/* dequantize's driver. */
#include "tiling/ops/dequantize.h"

#include "kernels/shared/scaled_rows/feeder.h"

static void feed_blocks(feeder *f, const dequantize_tiling *t, pointers row)
{
    if (t->blocks.count > 0)
        tk_feed(f, &row, &t->blocks, (range){0, t->block_size});
    const pointers rest = moved(row, t->blocks.stride, t->blocks.count);
    tk_feed(f, &rest, &(const loop){1}, (range){0, t->scaled.channels % t->block_size});
}

static void run_part(const call *c, range rows, range channels)
{
    const dequantize_tiling *t = tiling_of(c);
    const pointers start = {{c->buffers[DEQUANTIZE_Q], c->buffers[DEQUANTIZE_OUT],
                             c->buffers[DEQUANTIZE_SCALES], c->buffers[DEQUANTIZE_ZERO_POINTS]}};
    if (range_length(channels) == 0)
        return;

    feeder f;
    tk_feeder_start(&f, &t->scaled, stages_of(c));
    cursor at;
    cursor_seek(&at, &t->rows, rows.first);
    if (t->block_size) {
        for (int64_t row = rows.first; row < rows.end; row++, cursor_advance(&at, &t->rows, 1))
            feed_blocks(&f, t, moved(start, at.offset, 1));
    } else {
        feed_loops(&f, start, &t->rows, &at, range_length(rows), channels);
    }
    tk_feeder_finish(&f);
}

static void run_rows(const call *c, range rows, int worker)
{
    (void)worker;
    const dequantize_tiling *t = tiling_of(c);
    run_part(c, rows, (range){0, t->scaled.channels});
}

static void run(const call *c, int phase, int block, int worker)
{
    (void)phase;
    const dequantize_tiling *t = tiling_of(c);
    const range share = block_share(c->plan, block);
    if (c->plan->split == DEQUANTIZE_ROWS)
        run_rows(c, share, worker);
    else
        run_part(c, (range){0, t->rows.count}, items_of(share, CHANNEL_GRAIN, t->scaled.channels));
}

const driver tk_dequantize_driver = {.run = run, .run_rows = run_rows};
