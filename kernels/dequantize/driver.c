/* dequantize's driver. */
#include "tiling/ops/dequantize.h"

#include "kernels/shared/scaled_rows/feeder.h"

/* `first` is at the start of a block. */
static void feed_blocks(feeder *f, const dequantize_tiling *t, pointers first, int64_t channels)
{
    loop blocks = t->blocks;
    blocks.count = channels / t->block_size;
    if (blocks.count > 0)
        tk_feed(f, &first, &blocks, (range){0, t->block_size});
    const pointers rest = moved(first, blocks.stride, blocks.count);
    tk_feed(f, &rest, &(const loop){1}, (range){0, channels % t->block_size});
}

/* A piece at a time, spread to bytes. */
static void feed_int4(feeder *f, const dequantize_tiling *t, pointers row, range channels)
{
    _Alignas(CACHE_LINE) char codes[HELD_CHANNELS];
    for (int64_t at = channels.first; at < channels.end; at += HELD_CHANNELS) {
        const int64_t count = min64(HELD_CHANNELS, channels.end - at);
        f->stages->tools->spread_int4(codes, row.at[AT_SRC] + at / 2, count);
        const loop channel = {
            1, {0, t->scaled.dst_stride, t->scaled.scales.stride, t->scaled.zero_points.stride}};
        pointers first = t->block_size ? moved(row, t->blocks.stride, at / t->block_size)
                                       : moved(row, channel.stride, at);
        first.at[AT_SRC] = codes;
        if (t->block_size)
            feed_blocks(f, t, first, count);
        else
            tk_feed(f, &first, &(const loop){1}, (range){0, count});
    }
}

static void run_part(const call *c, range rows, range channels)
{
    const dequantize_tiling *t = tiling_of(c);
    pointers start = {{c->buffers[DEQUANTIZE_Q], c->buffers[DEQUANTIZE_OUT],
                       c->buffers[DEQUANTIZE_SCALES], c->buffers[DEQUANTIZE_ZERO_POINTS]}};
    if (range_length(channels) == 0)
        return;
    if (t->q == TK_Q8_0 || t->q == TK_Q8_K) { /* a block's codes follow its scale */
        start.at[AT_SCALES] = start.at[AT_SRC];
        start.at[AT_SRC] += dtype_bytes(t->scaled.scales.dtype);
    }

    feeder f;
    tk_feeder_start(&f, &t->scaled, stages_of(c));
    cursor at;
    cursor_seek(&at, &t->rows, rows.first);
    if (t->q == TK_INT4) {
        for (int64_t row = rows.first; row < rows.end; row++, cursor_advance(&at, &t->rows, 1))
            feed_int4(&f, t, moved(start, at.offset, 1), channels);
    } else if (t->block_size) {
        for (int64_t row = rows.first; row < rows.end; row++, cursor_advance(&at, &t->rows, 1))
            feed_blocks(&f, t, moved(start, at.offset, 1), t->scaled.channels);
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

static void run(const call *c, const task *k)
{
    const dequantize_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    if (c->plan->split == DEQUANTIZE_ROWS)
        run_rows(c, share, k->worker);
    else
        run_part(c, (range){0, t->rows.count}, items_of(share, CHANNEL_GRAIN, t->scaled.channels));
}

const driver tk_dequantize_driver = {.run = run, .run_rows = run_rows};
