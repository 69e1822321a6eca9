/* dequantize's driver. */
#include "tiling/dequantize.h"

#include "kernels/affine.h"

static void run(const call *c, int phase, int block, int worker)
{
    (void)phase, (void)worker;
    const dequantize_tiling *t = tiling_of(c);
    const range share = block_share(c->plan, block);
    const bool by_rows = c->plan->split == DEQUANTIZE_ROWS;
    const range rows = by_rows ? share : (range){0, t->rows.count};
    const range channels = by_rows ? (range){0, t->affine.channels}
                                   : items_of(share, CHANNEL_GRAIN, t->affine.channels);
    if (range_length(channels) == 0)
        return;

    feeder f;
    tk_feeder_start(&f, &t->affine, stages_of(c), c->buffers[DEQUANTIZE_SCALES],
                    c->buffers[DEQUANTIZE_ZERO_POINTS]);
    cursor at;
    cursor_seek(&at, &t->rows, rows.first);
    feed_nest(&f, c->buffers[DEQUANTIZE_OUT], c->buffers[DEQUANTIZE_Q], &t->rows, &at,
              range_length(rows), channels);
    tk_feeder_finish(&f);
}

const driver tk_dequantize_driver = {.run = run};
