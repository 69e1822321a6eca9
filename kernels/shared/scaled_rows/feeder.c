#include "kernels/shared/scaled_rows/feeder.h"

#include <string.h>

#include "kernels/shared/short_rows/repeater.h"
#include "kernels/simd/fence.h"
#include "kernels/vector/prefetch.h"

enum { PREFETCH_BYTES = 8192 };

static inline void convert(feeder *f, char *dst, int64_t dst_stride, const char *src,
                           int64_t src_stride, int64_t rows, int64_t count)
{
    f->run.dst = dst;
    f->run.dst_stride = dst_stride;
    f->run.src = src;
    f->run.src_stride = src_stride;
    f->run.rows = rows;
    f->run.count = count;
    f->run.prefetch_at = f->prefetch_at ? f->prefetch_at : (uintptr_t)src + (uintptr_t)f->ahead;
    f->run.prefetch_stride = f->prefetch_at ? count * f->tiling->src_bytes : src_stride;
    if (f->prefetch_at)
        f->prefetch_at += (uintptr_t)(rows * f->run.prefetch_stride);
    f->stages->convert(&f->run);
}

static void convert_waiting(feeder *f)
{
    if (f->waiting == 0)
        return;
    const scaled_rows_tiling *t = f->tiling;
    const int64_t count = f->held.count;
    convert(f, f->dst, 0, f->src, 0, 1, f->waiting * count);
    for (int64_t i = 0; i < f->waiting; i++)
        tk_copy_strided(f->waiting_dst[i], t->dst_stride, f->dst + i * count * t->dst_bytes,
                        t->dst_bytes, t->dst_bytes, count);
    f->waiting = 0;
}

/* ---- Factors ---- */

/* Whether other factors than these are at hand. If so, the caller replaces them. */
static inline bool must_hold(feeder *f, held_factors wanted)
{
    const held_factors *h = &f->held;
    if (h->scales == wanted.scales && h->zero_points == wanted.zero_points &&
        h->scale_stride == wanted.scale_stride &&
        h->zero_point_stride == wanted.zero_point_stride && h->count == wanted.count &&
        h->copies == wanted.copies)
        return false;
    convert_waiting(f);
    f->held = wanted;
    return true;
}

static const float *hold_values(feeder *f, float *held, const char *values, channel_values layout)
{
    if (layout.dtype == TK_NO_DTYPE)
        return NULL;
    if (layout.dtype == TK_F32 && layout.stride == 4 && f->held.copies == 1)
        return (const float *)values;

    const int64_t count = f->held.count, size = dtype_bytes(layout.dtype);
    const int64_t different = layout.stride == 0 ? 1 : count;
    if (layout.dtype == TK_F32)
        tk_copy_strided((char *)held, size, values, layout.stride, size, different);
    for (int64_t at = 0; layout.dtype != TK_F32 && at < different; at += GATHERED_ELEMENTS) {
        const int64_t n = min64(GATHERED_ELEMENTS, different - at);
        f->stages->tools->widen(
            held + at,
            copy_in((copy_tile *)f->dst, values + at * layout.stride, layout.stride, size, n),
            layout.dtype, n);
    }
    tk_repeat_bytes(held, 4 * different, 4 * count * f->held.copies);
    return held;
}

static inline void hold_channels(feeder *f, const pointers *p, range channels, int64_t copies)
{
    const scaled_rows_tiling *t = f->tiling;
    if (!must_hold(f, (held_factors){p->at[AT_SCALES] + channels.first * t->scales.stride,
                                     p->at[AT_ZERO_POINTS] + channels.first * t->zero_points.stride,
                                     .count = range_length(channels), .copies = copies}))
        return;
    f->run.scales = hold_values(f, f->held_scales, f->held.scales, t->scales);
    f->run.zero_points = hold_values(f, f->held_zero_points, f->held.zero_points, t->zero_points);
}

static void hold_rows(feeder *f, const pointers *p, const loop *rows, int64_t count, int64_t copies)
{
    const scaled_rows_tiling *t = f->tiling;
    const held_factors *h = &f->held;
    if (!must_hold(f,
                   (held_factors){p->at[AT_SCALES], p->at[AT_ZERO_POINTS], rows->stride[AT_SCALES],
                                  rows->stride[AT_ZERO_POINTS], count, copies}))
        return;
    f->stages->tools->spread(f->held_scales, h->scales, h->scale_stride, t->scales.dtype, count,
                             copies);
    if (t->zero_points.dtype)
        f->stages->tools->spread(f->held_zero_points, h->zero_points, h->zero_point_stride,
                                 t->zero_points.dtype, count, copies);
}

/* The `measure` stage, for strided rows. */
static void measure_strided(feeder *f, int32_t absmax[HELD_ROWS], const char *src, const loop *rows)
{
    const scaled_rows_tiling *t = f->tiling;
    int32_t piece[HELD_ROWS];
    memset(absmax, 0, sizeof piece);
    for (int64_t row = 0; row < rows->count; row++, src += rows->stride[AT_SRC]) {
        for (int64_t at = 0; at < t->channels; at += GATHERED_ELEMENTS) {
            const int64_t n = min64(GATHERED_ELEMENTS, t->channels - at);
            tk_copy_strided(f->src, t->src_bytes, src + at * t->src_stride, t->src_stride,
                            t->src_bytes, n);
            f->stages->measure(piece, f->src, 0, 1, n);
            absmax[row] = (int32_t)max64(absmax[row], piece[0]);
        }
    }
}

/* Returns a bit for each row that is not finite. */
static uint32_t measure_rows(feeder *f, const pointers *p, const loop *rows, float *scales)
{
    const scaled_rows_tiling *t = f->tiling;
    int32_t absmax[HELD_ROWS];
    if (t->src_stride == t->src_bytes)
        f->stages->measure(absmax, p->at[AT_SRC], rows->stride[AT_SRC], rows->count, t->channels);
    else
        measure_strided(f, absmax, p->at[AT_SRC], rows);
    return f->stages->tools->scale(f->held_scales, scales, absmax, rows->count, &t->rule);
}

/* ---- Strided rows ---- */

static void convert_piece(feeder *f, grid dst, grid src, int64_t rows, int64_t count)
{
    const scaled_rows_tiling *t = f->tiling;
    const grid from =
        src.stride == t->src_bytes ? src : (grid){f->src, count * t->src_bytes, t->src_bytes};
    const grid to =
        dst.stride == t->dst_bytes ? dst : (grid){f->dst, count * t->dst_bytes, t->dst_bytes};
    if (from.start != src.start)
        tk_copy_grid(f->stages->tools->transpose, from, src, t->src_bytes, rows, count);
    convert(f, to.start, to.row_stride, from.start, from.row_stride, rows, count);
    if (to.start != dst.start)
        tk_copy_grid(f->stages->tools->transpose, dst, to, t->dst_bytes, rows, count);
}

/* The factors at hand start at the first of these rows and channels. */
static void convert_strided(feeder *f, const pointers *p, const loop *rows, range channels)
{
    enum { PIECE_CHANNELS = 128 };
    const scaled_rows_tiling *t = f->tiling;
    const int64_t widest = max64(t->src_stride == t->src_bytes ? 1 : t->src_bytes,
                                 t->dst_stride == t->dst_bytes ? 1 : t->dst_bytes);
    const int64_t piece_rows = FEEDER_TILE_BYTES / PIECE_CHANNELS / widest;
    const float *scales = f->run.scales, *zero_points = f->run.zero_points;
    for (int64_t row = 0; row < rows->count; row += piece_rows) {
        const pointers first = moved(*p, rows->stride, row);
        for (int64_t at = channels.first; at < channels.end; at += PIECE_CHANNELS) {
            const int64_t factor =
                row * f->run.factor_stride + ((at - channels.first) & f->run.wrap);
            f->run.scales = scales ? scales + factor : NULL;
            f->run.zero_points = zero_points ? zero_points + factor : NULL;
            convert_piece(
                f,
                (grid){first.at[AT_DST] + (at >> t->dst_shift) * t->dst_stride,
                       rows->stride[AT_DST], t->dst_stride},
                (grid){first.at[AT_SRC] + at * t->src_stride, rows->stride[AT_SRC], t->src_stride},
                min64(piece_rows, rows->count - row), min64(PIECE_CHANNELS, channels.end - at));
        }
    }
    f->run.scales = scales;
    f->run.zero_points = zero_points;
}

static inline void convert_rows(feeder *f, const pointers *p, const loop *rows, range channels)
{
    const scaled_rows_tiling *t = f->tiling;
    if (t->strided)
        convert_strided(f, p, rows, channels);
    else
        convert(f, p->at[AT_DST] + (channels.first >> t->dst_shift) * t->dst_stride,
                rows->stride[AT_DST], p->at[AT_SRC] + channels.first * t->src_stride,
                rows->stride[AT_SRC], rows->count, range_length(channels));
}

/* ---- Narrow rows ---- */

static void gather(feeder *f, const pointers *p, const loop *rows, range channels)
{
    const scaled_rows_tiling *t = f->tiling;
    const int64_t count = range_length(channels);
    hold_channels(f, p, channels, min64(GATHERED_ROWS, GATHERED_ELEMENTS / count));
    for (int64_t i = 0; i < rows->count; i++) {
        tk_copy_strided(f->src + f->waiting * count * t->src_bytes, t->src_bytes,
                        p->at[AT_SRC] + i * rows->stride[AT_SRC] + channels.first * t->src_stride,
                        t->src_stride, t->src_bytes, count);
        f->waiting_dst[f->waiting++] =
            p->at[AT_DST] + i * rows->stride[AT_DST] + channels.first * t->dst_stride;
        if (f->waiting == f->held.copies)
            convert_waiting(f);
    }
}

static void join(feeder *f, const pointers *p, const loop *rows)
{
    const int64_t joined = f->tiling->joined, channels = f->tiling->channels;
    const int64_t done = rows->count / joined * joined;
    const pointers rest = moved(*p, rows->stride, done);
    hold_channels(f, p, (range){0, channels}, joined);
    convert(f, p->at[AT_DST], rows->stride[AT_DST] * joined, p->at[AT_SRC],
            rows->stride[AT_SRC] * joined, rows->count / joined, joined * channels);
    if (done < rows->count)
        convert(f, rest.at[AT_DST], 0, rest.at[AT_SRC], 0, 1, (rows->count - done) * channels);
}

/* ---- Rows with factors of their own ---- */

static void clear_rows(const scaled_rows_tiling *t, char *dst, int64_t stride, uint32_t rows)
{
    for (; rows; rows &= rows - 1)
        tk_copy_strided(dst + __builtin_ctz(rows) * stride, t->dst_stride, "", 0, 1, t->channels);
}

/* The scales are stored last, when their lines have come: stores wait in order. */
static __attribute__((noinline)) void convert_measured(feeder *f, const pointers *p,
                                                       const loop *rows)
{
    float scales[HELD_ROWS];
    prefetch_line(FOR_STORES, p->at[AT_SCALES], 0);
    prefetch_line(FOR_STORES, p->at[AT_SCALES], (rows->count - 1) * rows->stride[AT_SCALES]);
    const uint32_t non_finite = measure_rows(f, p, rows, scales);
    f->ahead = rows->count * rows->stride[AT_SRC];
    convert_rows(f, p, rows, (range){0, f->tiling->channels});
    clear_rows(f->tiling, p->at[AT_DST], rows->stride[AT_DST], non_finite);
    tk_copy_strided(p->at[AT_SCALES], rows->stride[AT_SCALES], (const char *)scales, 4, 4,
                    rows->count);
}

/* Measured rows are read twice, so a batch has to stay in L1; the next one is prefetched meanwhile.
 */
static void feed_batches(feeder *f, const pointers *p, const loop *rows, range channels)
{
    enum { BATCH_BYTES = 4096 };
    const scaled_rows_tiling *t = f->tiling;
    const bool alike =
        t->form == PER_ROW && rows->stride[AT_SCALES] == 0 && rows->stride[AT_ZERO_POINTS] == 0;
    const int64_t row_bytes = t->channels * t->src_bytes;
    const int64_t most = alike ? rows->count
                         : t->form == MEASURED && row_bytes > BATCH_BYTES / HELD_ROWS
                             ? max64(1, BATCH_BYTES / row_bytes)
                             : HELD_ROWS;
    f->run.factor_stride = alike ? 0 : WIDEST_STEP;
    loop batch = *rows;
    for (int64_t row = 0; row < rows->count; row += most) {
        const pointers first = moved(*p, rows->stride, row);
        batch.count = min64(most, rows->count - row);
        if (t->form == PER_ROW) {
            hold_rows(f, &first, rows, alike ? 1 : batch.count, WIDEST_STEP);
            convert_rows(f, &first, &batch, channels);
        } else {
            convert_measured(f, &first, &batch);
        }
    }
}

/* Narrow rows that follow each other in memory go as one, with a factor for each element. */
static bool join_batches(feeder *f, const pointers *p, const loop *rows, range channels)
{
    const scaled_rows_tiling *t = f->tiling;
    const int64_t count = range_length(channels);
    if (count >= WIDEST_STEP || t->strided || rows->stride[AT_SRC] != count * t->src_bytes ||
        rows->stride[AT_DST] != count * t->dst_bytes)
        return false;
    const int64_t most = HELD_CHANNELS / 2 / count;
    f->run.wrap = -1;
    for (int64_t row = 0; row < rows->count; row += most) {
        const pointers first = moved(*p, rows->stride, row);
        const int64_t joined = min64(most, rows->count - row);
        hold_rows(f, &first, rows, joined, count);
        convert_rows(f, &first, &(const loop){1},
                     (range){channels.first, channels.first + joined * count});
    }
    f->run.wrap = 0;
    return true;
}

void tk_feed(feeder *f, const pointers *first, const loop *rows, range channels)
{
    const scaled_rows_tiling *t = f->tiling;
    if (t->form != PER_CHANNEL) {
        if (t->form == MEASURED ||
            (range_length(channels) > 0 && !join_batches(f, first, rows, channels)))
            feed_batches(f, first, rows, channels);
    } else if (t->gathered) {
        gather(f, first, rows, channels);
    } else if (t->joined > 1 && range_length(channels) == t->channels) {
        join(f, first, rows);
    } else {
        for (int64_t at = channels.first; at < channels.end; at += HELD_CHANNELS) {
            const range part = {at, min64(at + HELD_CHANNELS, channels.end)};
            hold_channels(f, first, part, 1);
            convert_rows(f, first, rows, part);
        }
    }
}

void tk_feeder_start(feeder *f, const scaled_rows_tiling *tiling, const scaled_rows_stages *stages)
{
    f->tiling = tiling;
    f->stages = stages;
    f->held = (held_factors){0};
    f->waiting = 0;
    f->prefetch_at = 0;
    f->ahead = PREFETCH_BYTES;
    f->run = (scaled_run){
        .scales = f->held_scales,
        .zero_points = tiling->zero_points.dtype ? f->held_zero_points : NULL,
        .wrap = tiling->form == PER_CHANNEL ? -1 : 0,

        .streaming = tiling->streaming,
    };
}

void tk_feeder_finish(feeder *f)
{
    convert_waiting(f);
    if (f->tiling->streaming)
        stream_fence();
}
